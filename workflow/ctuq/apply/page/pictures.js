// From the packed slices to maps in the domain's unit, and from those to pixels.

const DATA = JSON.parse(document.getElementById("data").textContent);
const PACKED = document.querySelectorAll("script.packed");

const TITLES = {
  mean: "Mean",
  truth: "Truth",
  epistemic: "Epistemic SD",
  aleatoric: "Aleatoric SD",
  predictive: "Predictive SD",
  lower: "Interval: lower end",
  upper: "Interval: upper end",
  width: "Interval: width",
  error: "Absolute error",
};
const WINDOWS = Object.fromEntries(DATA.windows.map(([name, ...ends]) => [name, ends]));

function ramp(stops) {
  return Array.from({ length: 256 }, (_, level) => {
    const at = (level / 255) * (stops.length - 1);
    const first = Math.min(Math.floor(at), stops.length - 2);
    return [...stops[first].map((from, k) => from + (at - first) * (stops[first + 1][k] - from)), 255];
  });
}
const GREY = ramp([[0, 0, 0], [255, 255, 255]]);
const MAGMA = ramp([
  [0, 0, 4], [29, 17, 71], [81, 18, 124], [131, 38, 129], [183, 55, 121],
  [231, 82, 99], [252, 137, 97], [254, 196, 136], [252, 253, 191],
]);

// The inverse of Viewer.add.
async function unpack(index) {
  const bytes = Uint8Array.from(atob(PACKED[index].textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const codes = new Int16Array(planes.length / 2);
  for (let k = 0, last = 0; k < codes.length; last = codes[k++]) {
    const folded = planes[k] | (planes[codes.length + k] << 8);
    codes[k] = last + ((folded >> 1) ^ -(folded & 1));
  }
  const maps = {};
  const names = PACKED[index].dataset.maps.split(",");
  const pixels = codes.length / names.length;
  names.forEach((name, number) => {
    const own = Float32Array.from(codes.subarray(number * pixels, (number + 1) * pixels));
    if (name === "mean") maps.mean = own.map((code) => DATA.low + code * DATA.resolution);
    else if (name in DATA.tops) maps[name] = own.map((code) => DATA.resolution * 2 ** (code / DATA.stepsPerDoubling));
    else maps[name] = own.map((code, k) => code * DATA.resolution + maps.mean[k]);
  });
  if (maps.epistemic) maps.predictive = maps.epistemic.map((value, k) => Math.hypot(value, maps.aleatoric[k]));
  if (maps.lower) maps.width = maps.upper.map((value, k) => value - maps.lower[k]);
  if (maps.truth) maps.error = maps.truth.map((value, k) => Math.abs(value - maps.mean[k]));
  return maps;
}

// Spreads, widths and errors start at 0. Each keeps one scale over all slices, so that they can be compared.
function windowsOf(name) {
  if (!(name in DATA.tops)) return WINDOWS;
  const top = Math.max(DATA.tops[name], DATA.resolution);
  const upTo = (factor) => [0, Number((top * factor).toPrecision(2))];
  return { Typical: upTo(1), Narrow: upTo(0.4), Wide: upTo(2.5), Widest: upTo(8) };
}

function paint(canvas, values, [low, high], colours) {
  const image = new ImageData(canvas.width, canvas.height);
  values.forEach((value, k) => {
    const level = Math.round(Math.min(Math.max((value - low) / (high - low), 0), 1) * 255);
    image.data.set(colours[level], 4 * k);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}
