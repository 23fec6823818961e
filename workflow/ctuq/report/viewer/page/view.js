// The part of the slice that all panels show, and the gestures that change it. Places are shares of a side.

const MOST_ZOOM = 32;
// A press that moves less than this many screen pixels is a click.
const CLICK_REACH = 5;
// A mouse's notch scrolls about this far, and a trackpad sends it in many small parts.
const NOTCH = 40;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class View {
  zoom = 1;
  corner = [0, 0];

  constructor(changed) {
    this.changed = changed;
  }

  // From a place in the frame to one in the slice.
  inSlice(place) {
    return place.map((share, axis) => this.corner[axis] + share / this.zoom);
  }

  // Put the place `held` of the slice at the place `at` of the frame.
  hold(held, at, zoom = this.zoom) {
    this.zoom = clamp(zoom, 1, MOST_ZOOM);
    this.corner = held.map((share, axis) => clamp(share - at[axis] / this.zoom, 0, 1 - 1 / this.zoom));
    this.changed();
  }

  // About `held`, which stays where it is if it is in sight.
  magnify(factor, held = this.inSlice([0.5, 0.5])) {
    const at = held.map((share, axis) => (share - this.corner[axis]) * this.zoom);
    this.hold(held, at.every((share) => share >= 0 && share <= 1) ? at : [0.5, 0.5], this.zoom * factor);
  }

  // `point` and `pin` get a place in the slice, and `step` a number of slices.
  follow(frame, { point, pin, step }) {
    const pressed = new Map();
    let grip = null;
    let start = null;
    let scrolled = 0;
    const inFrame = (event) => {
      const box = frame.getBoundingClientRect();
      return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    };
    const fingers = () => {
      const [one, other = one] = [...pressed.values()];
      return { middle: one.map((share, axis) => (share + other[axis]) / 2), apart: Math.hypot(one[0] - other[0], one[1] - other[1]) };
    };
    const takeGrip = () => {
      grip = pressed.size ? { held: this.inSlice(fingers().middle), apart: fingers().apart, zoom: this.zoom } : null;
    };
    frame.onpointerdown = (event) => {
      if (event.button) return;
      frame.setPointerCapture(event.pointerId);
      pressed.set(event.pointerId, inFrame(event));
      start = pressed.size === 1 ? event : null;
      takeGrip();
    };
    frame.onpointermove = (event) => {
      if (!pressed.has(event.pointerId)) return point(this.inSlice(inFrame(event)));
      pressed.set(event.pointerId, inFrame(event));
      if (start && Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < CLICK_REACH) return;
      start = null;
      const { middle, apart } = fingers();
      this.hold(grip.held, middle, grip.zoom * (grip.apart ? apart / grip.apart : 1));
    };
    frame.onpointerup = frame.onpointercancel = (event) => {
      if (start && event.type === "pointerup") pin(this.inSlice(inFrame(start)));
      start = null;
      pressed.delete(event.pointerId);
      takeGrip();
    };
    frame.onwheel = (event) => {
      event.preventDefault();
      const distance = event.deltaY * (event.deltaMode ? NOTCH : 1);
      // A trackpad's pinch arrives as a wheel with Ctrl.
      if (event.ctrlKey || event.metaKey) return this.magnify(2 ** (-clamp(distance, -40, 40) / 80), this.inSlice(inFrame(event)));
      scrolled = scrolled * distance < 0 ? distance : scrolled + distance;
      if (Math.abs(scrolled) < NOTCH) return;
      step(Math.sign(scrolled));
      scrolled = 0;
    };
  }
}
