// From the packed slices to maps in the domain's unit, and from those to pixels.

const DATA = JSON.parse(document.getElementById("data").textContent);
const SLICES = DATA.slices;

const TITLES = {
  mean: "Mean",
  truth: "Truth",
  draw: "Draw",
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
  return Uint32Array.from({ length: 256 }, (_, level) => {
    const at = (level / 255) * (stops.length - 1);
    const first = Math.min(Math.floor(at), stops.length - 2);
    const colour = stops[first].map((from, k) => from + (at - first) * (stops[first + 1][k] - from));
    return new Uint32Array(Uint8ClampedArray.of(...colour, 255).buffer)[0];
  });
}
const GREY = ramp([[0, 0, 0], [255, 255, 255]]);
const MAGMA = ramp([
  [0, 0, 4], [29, 17, 71], [81, 18, 124], [131, 38, 129], [183, 55, 121],
  [231, 82, 99], [252, 137, 97], [254, 196, 136], [252, 253, 191],
]);

// A slice has arrived whole once something follows it.
async function arrived(index) {
  while (document.readyState === "loading" && !document.getElementById(`slice-${index}`)?.nextSibling) {
    await new Promise((resume) => setTimeout(resume, 20));
  }
  return document.getElementById(`slice-${index}`);
}

// The inverse of Viewer.add.
async function unpack(index) {
  const packed = await arrived(index);
  const letters = atob(packed.textContent);
  const bytes = new Uint8Array(letters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = letters.charCodeAt(k);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const codes = new Int16Array(planes.length / 2);
  for (let k = 0, last = 0; k < codes.length; last = codes[k++]) {
    const folded = planes[k] | (planes[codes.length + k] << 8);
    codes[k] = last + ((folded >> 1) ^ -(folded & 1));
  }
  const maps = {};
  const names = packed.dataset.maps.split(",");
  const pixels = codes.length / names.length;
  names.forEach((name, number) => {
    const own = new Float32Array(codes.subarray(number * pixels, (number + 1) * pixels));
    if (name === "mean") maps.mean = own.map((code) => DATA.low + code * DATA.resolution);
    else if (name in DATA.tops) maps[name] = own.map((code) => DATA.resolution * 2 ** (code / DATA.stepsPerDoubling));
    else maps[name] = own.map((code, k) => code * DATA.resolution + maps.mean[k]);
  });
  if (maps.epistemic) maps.predictive = maps.epistemic.map((value, k) => Math.hypot(value, maps.aleatoric[k]));
  if (maps.lower) maps.width = maps.upper.map((value, k) => value - maps.lower[k]);
  if (maps.truth) maps.error = maps.truth.map((value, k) => Math.abs(value - maps.mean[k]));
  return { maps, outlines: JSON.parse(packed.dataset.outlines) };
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
  const pixels = new Uint32Array(image.data.buffer);
  for (let k = 0; k < values.length; k++) {
    pixels[k] = colours[Math.round(clamp((values[k] - low) / (high - low), 0, 1) * 255)];
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}
