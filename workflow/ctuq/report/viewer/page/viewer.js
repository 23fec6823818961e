// The controls.

const FLAGGED = SLICES.flatMap((slice, index) => (slice.flagged ? [index] : []));
const PAGE_STEP = 10;
// `index` is the slice that is shown, and `wanted` the one that is being unpacked. `pixel` is [row, column].
const state = { index: 0, wanted: 0, maps: {}, outlines: {}, side: DATA.side, pixel: null, pinned: false, draw: 0 };
let listedSeries = null;

const NAMES = Object.keys(TITLES).filter((name) => DATA.maps.includes(name === "draw" ? "draw0" : name) || name in DATA.tops);
// A single member has no epistemic spread to show.
const SECOND = ["epistemic", "width", "truth", "mean"].find((name) => NAMES.includes(name) && DATA.tops[name] !== 0);
const PANES = [new Pane(byId("left"), NAMES, "mean", redraw), new Pane(byId("right"), NAMES, SECOND, redraw)];
const view = new View(() => {
  PANES.forEach((pane) => pane.place(view));
  byId("zoom").textContent = `${Number(view.zoom.toFixed(1))}×`;
});

function redraw() {
  PANES.forEach((pane) => pane.draw(state));
  setPixel(state.pixel, state.pinned);
}

function setPixel(pixel, pinned) {
  Object.assign(state, { pixel: pixel && pixel.map((cell) => clamp(cell, 0, state.side - 1)), pinned });
  PANES.forEach((pane) => pane.mark(state));
  describePixel(state);
}

async function show(asked) {
  const index = (state.wanted = clamp(asked, 0, SLICES.length - 1));
  byId("slider").value = index;
  const { maps, outlines } = await unpack(index);
  if (index !== state.wanted) return; // a later step has overtaken this one
  Object.assign(state, { index, maps, outlines, side: Math.sqrt(maps.mean.length) });
  describeSlice(index);
  if (listedSeries !== SLICES[index].series) listRegions((listedSeries = SLICES[index].series), visit);
  for (const card of byId("regions").lastChild.children) card.classList.toggle("here", card.dataset.label in outlines);
  byId("flagged").childNodes.forEach((button, k) => button.setAttribute("aria-current", FLAGGED[k] === index));
  redraw();
}

// Zoom to a box of the maps' pixels, with room around it, and pin its middle.
async function visit(index, [top, left, bottom, right]) {
  await show(index);
  const full = state.side * DATA.stride;
  const middle = [(left + right + 1) / 2 / full, (top + bottom + 1) / 2 / full];
  view.hold(middle, [0.5, 0.5], full / Math.max(3 * (right - left + 1), 3 * (bottom - top + 1), full / 6));
  Object.assign(state, { pixel: pixelAt(middle), pinned: true });
  PANES.forEach((pane) => pane.reveal(state.maps.mean[state.pixel[0] * state.side + state.pixel[1]]));
  redraw();
  byId("left").scrollIntoView({ block: "nearest" });
}

function pixelAt([across, down]) {
  return [down, across].map((share) => clamp(Math.floor(share * state.side), 0, state.side - 1));
}

function magnify(factor) {
  const [down, across] = (state.pinned ? state.pixel : []).map((cell) => (cell + 0.5) / state.side);
  view.magnify(factor, state.pinned ? [across, down] : undefined);
}

function showDraw(number, reveal = true) {
  const { shown, all, members } = DATA.draws;
  if (!shown) return;
  byId("draw").value = state.draw = (number + shown) % shown;
  const more = all > shown ? `; the files hold ${all}` : "";
  byId("draw-name").textContent = `Draw ${state.draw + 1} of ${shown}, from member ${(state.draw % members) + 1}${more}`;
  if (!reveal) return;
  if (PANES.every((pane) => pane.map.value !== "draw")) {
    PANES[1].choose("draw");
    if (!(PANES[0].map.value in DATA.tops)) PANES[1].window.value = PANES[0].window.value;
  }
  redraw();
}

function markFlagged() {
  const marks = Object.assign(byId("marks"), { width: 600 });
  const context = Object.assign(marks.getContext("2d"), { fillStyle: "#ffa733" });
  const step = (marks.width - 4) / Math.max(SLICES.length - 1, 1);
  for (const index of FLAGGED) {
    context.fillRect(Math.round(index * step), 0, 4, 1);
    byId("flagged").append(Object.assign(element("button", index + 1), { onclick: () => show(index) }));
  }
  byId("review").hidden = byId("next-flagged").disabled = !FLAGGED.length;
  const flags = SLICES[0].flagged === null ? "no review flag" : `${FLAGGED.length} flagged for review`;
  byId("count").textContent = `${SLICES.length} slice${SLICES.length > 1 ? "s" : ""}, ${flags}.`;
}

const step = (count) => show(state.wanted + count);
const BUTTONS = {
  previous: () => step(-1),
  next: () => step(1),
  "next-flagged": () => FLAGGED.length && show(FLAGGED.find((index) => index > state.wanted) ?? FLAGGED[0]),
  "zoom-in": () => magnify(2),
  "zoom-out": () => magnify(0.5),
  zoom: () => magnify(0),
  "show-peak": () => {
    const { row, column } = SLICES[state.index];
    visit(state.index, [row, column, row, column]);
  },
};
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const KEYS = {
  PageUp: () => step(-PAGE_STEP),
  PageDown: () => step(PAGE_STEP),
  Home: () => show(0),
  End: () => show(SLICES.length),
  Escape: () => setPixel(state.pixel, false),
  f: BUTTONS["next-flagged"],
  F: BUTTONS["next-flagged"],
  d: () => showDraw(state.draw + 1),
  D: () => showDraw(state.draw - 1),
  "+": BUTTONS["zoom-in"],
  "=": BUTTONS["zoom-in"],
  "-": BUTTONS["zoom-out"],
  0: BUTTONS.zoom,
};

document.onkeydown = (event) => {
  const arrow = ARROWS[event.key];
  // A menu keeps its up and down, and the slider of the draws all its arrows.
  const taken = (event.target.tagName === "SELECT" && arrow?.[0]) || (event.target.id === "draw" && arrow);
  if (event.ctrlKey || event.metaKey || event.altKey || taken || !(arrow || KEYS[event.key])) return;
  event.preventDefault();
  if (!arrow) KEYS[event.key]();
  else if (!event.shiftKey) step(arrow[0] + arrow[1]);
  else setPixel((state.pixel ?? pixelAt(view.inSlice([0.5, 0.5]))).map((cell, axis) => cell + arrow[axis]), true);
};
for (const [id, act] of Object.entries(BUTTONS)) byId(id).onclick = act;
for (const pane of PANES) {
  view.follow(pane.frame, {
    step,
    point: (place) => state.pinned || setPixel(pixelAt(place), false),
    pin: (place) => setPixel(pixelAt(place), !(state.pinned && `${pixelAt(place)}` === `${state.pixel}`)),
  });
}
Object.assign(byId("slider"), { max: SLICES.length - 1, oninput: (event) => show(Number(event.target.value)) });
Object.assign(byId("draw"), { max: DATA.draws.shown - 1, oninput: (event) => showDraw(Number(event.target.value)) });
byId("draws").hidden = !DATA.draws.shown;
showDraw(0, false);
markFlagged();
view.changed();
show(0);
