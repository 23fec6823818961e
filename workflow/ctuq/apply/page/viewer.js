// The controls. Text from the user's files is only ever set as text.

const byId = (id) => document.getElementById(id);
const UNIT = ` ${DATA.unit}`;
const FINE = DATA.decimals + 1;
const short = (value) => Number(value.toPrecision(4));
const SLICES = DATA.slices;
const FLAGGED = SLICES.flatMap((slice, index) => (slice.flagged ? [index] : []));
const state = { index: 0, maps: {}, side: DATA.side, pixel: null };

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

class Pane {
  constructor(figure, names, first) {
    for (const part of ["map", "window", "picture", "scale", "low", "high", "value", "peak"]) {
      this[part] = figure.querySelector(`.${part}`);
    }
    this.map.append(...names.map((name) => new Option(TITLES[name], name)));
    this.map.value = first;
    this.listWindows();
    this.map.onchange = () => {
      this.listWindows();
      this.draw();
    };
    this.window.onchange = () => this.draw();
    this.picture.onpointermove = this.picture.onpointerdown = (event) => {
      const cell = (offset) =>
        Math.min(Math.max(Math.floor((offset / this.picture.clientWidth) * state.side), 0), state.side - 1);
      state.pixel = cell(event.offsetY) * state.side + cell(event.offsetX);
      PANES.forEach((pane) => pane.read());
    };
    this.picture.onwheel = (event) => {
      event.preventDefault();
      show(state.index + Math.sign(event.deltaY));
    };
  }

  listWindows() {
    const before = this.window.value;
    const names = Object.keys(windowsOf(this.map.value));
    this.window.replaceChildren(...names.map((name) => new Option(name, name, false, name === before)));
  }

  draw() {
    const name = this.map.value;
    const range = windowsOf(name)[this.window.value];
    const colours = name in DATA.tops ? MAGMA : GREY;
    this.picture.width = this.picture.height = state.side;
    paint(this.picture, state.maps[name] ?? [], range, colours);
    paint(this.scale, [...colours.keys()], [0, 255], colours);
    this.picture.setAttribute("aria-label", `${TITLES[name]} of slice ${state.index + 1}`);
    this.low.textContent = short(range[0]);
    this.high.textContent = `${short(range[1])} ${DATA.unit}`;
    const { row, column } = SLICES[state.index];
    const share = (pixel) => `${(100 * (pixel + 0.5)) / (DATA.stride * state.side)}%`;
    Object.assign(this.peak.style, { top: share(row), left: share(column) });
    this.read();
  }

  read() {
    const map = state.maps[this.map.value];
    const value = map?.[state.pixel];
    const digits = DATA.decimals + (this.map.value in DATA.tops && value < 100 * DATA.resolution ? 1 : 0);
    this.value.textContent = !map ? "not known" : value === undefined ? "" : `${value.toFixed(digits)} ${DATA.unit}`;
  }
}

function describe(slice) {
  const fixed = (value, digits, unit = "", factor = 1) =>
    value === null ? null : `${(value * factor).toFixed(digits)}${unit}`;
  const facts = {
    File: slice.file,
    [DATA.subject]: slice.subject,
    Maps: slice.folder,
    Position: fixed(slice.z, 1, " mm"),
    SSIM: fixed(slice.ssim, 4),
    RMSE: fixed(slice.rmse, FINE, UNIT),
    "Miss rate": fixed(slice.miss_rate, 1, "%", 100),
    "Mean width": fixed(slice.mean_width, FINE, UNIT),
    "Shift score": fixed(slice.shift_score, FINE, UNIT, DATA.span),
    Threshold: fixed(slice.threshold, FINE, UNIT, DATA.span),
    "Peak at": slice.row === null ? null : `row ${slice.row}, column ${slice.column}`,
  };
  const known = Object.entries(facts).filter(([, text]) => text !== null);
  byId("facts").replaceChildren(...known.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
  byId("position").textContent = `${state.index + 1} of ${SLICES.length}`;
  byId("flag").textContent = { true: "Flagged for review", false: "Not flagged", null: "" }[slice.flagged];
  document.body.classList.toggle("is-flagged", slice.flagged === true);
  byId("flagged").childNodes.forEach((button, k) => button.setAttribute("aria-current", FLAGGED[k] === state.index));
}

async function show(wanted) {
  const index = (state.index = Math.min(Math.max(wanted, 0), SLICES.length - 1));
  byId("slider").value = index;
  const maps = await unpack(index);
  if (index !== state.index) return; // a later step has overtaken this one
  const side = Math.sqrt(maps.mean.length);
  Object.assign(state, { maps, side, pixel: side === state.side ? state.pixel : null });
  describe(SLICES[index]);
  PANES.forEach((pane) => pane.draw());
}

function showNextFlagged() {
  if (FLAGGED.length) show(FLAGGED.find((index) => index > state.index) ?? FLAGGED[0]);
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

const STORED = new Set([...PACKED].flatMap((slice) => slice.dataset.maps.split(",")));
const NAMES = Object.keys(TITLES).filter((name) => STORED.has(name) || name in DATA.tops);
const SECOND = ["epistemic", "truth", "mean"].find((name) => NAMES.includes(name));
const PANES = [new Pane(byId("left"), NAMES, "mean"), new Pane(byId("right"), NAMES, SECOND)];

byId("slider").max = SLICES.length - 1;
byId("slider").oninput = (event) => show(Number(event.target.value));
byId("previous").onclick = () => show(state.index - 1);
byId("next").onclick = () => show(state.index + 1);
byId("next-flagged").onclick = showNextFlagged;
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) show(state.index + step);
  else if (event.key.toLowerCase() === "f") showNextFlagged();
  else return;
  event.preventDefault();
};
markFlagged();
show(0);
