// What is said about the pixel, the slice and the regions. Text from the user's files is only ever set as text.

const byId = (id) => document.getElementById(id);
const FINE = DATA.decimals + 1;
const fixed = (value, digits) => (Number(value.toFixed(digits)) + 0).toFixed(digits).replace("-", "−");
const known = (value, text) => (value === null || value === undefined ? null : text(value));
const amount = (value, digits = DATA.decimals) => known(value, () => `${fixed(value, digits)} ${DATA.unit}`);
const percent = (share) => known(share, () => `${fixed(100 * share, 1)}%`);

// A title, a unit, a factor and the decimal places, by the start of a quantity's name in regions.csv.
const QUANTITIES = [
  ["mean", "Mean", DATA.unit, 1, DATA.decimals],
  ["area", "Area", "mm²", 1, 1],
  ["diameter", "Diameter", "mm", 1, 1],
  ["", null, "%", 100, 1],
];

function element(tag, text = "", ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

function fill(list, entries) {
  const given = Object.entries(entries).filter(([, text]) => text !== null);
  list.replaceChildren(...given.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
  return list;
}

function describePixel({ maps, side, pixel, pinned, draw }) {
  const at = (name) => pixel && maps[name]?.[pixel[0] * side + pixel[1]];
  // A dash keeps each line in its place while there is no pixel.
  const line = (name, text) => (maps[name] ? (pixel ? text(at(name)) : "–") : null);
  const spread = (name) => line(name, (value) => amount(value, value < 100 * DATA.resolution ? FINE : DATA.decimals));
  // Truths and intervals are cut at the top of the range.
  const isCut = (value) => value > DATA.high - DATA.resolution / 2;
  const interval = (lower, upper) => (isCut(upper) ? `${amount(lower)} or more` : `${fixed(lower, DATA.decimals)} to ${amount(upper)}`);
  byId("pixel").textContent = pixel
    ? `Row ${pixel[0] * DATA.stride}, column ${pixel[1] * DATA.stride}${pinned ? " (pinned)" : ""}`
    : "Point at a pixel, or tap it";
  fill(byId("values"), {
    Mean: line("mean", amount),
    Interval: line("lower", (lower) => interval(lower, at("upper"))),
    Truth: line("truth", (truth) => amount(truth) + (isCut(truth) ? " or more" : "")),
    [`Draw ${draw + 1}`]: line(`draw${draw}`, amount),
    "Epistemic SD": spread("epistemic"),
    "Aleatoric SD": spread("aleatoric"),
    "Predictive SD": spread("predictive"),
  });
}

function describeSlice(index) {
  const slice = SLICES[index];
  const spread = (share) => amount(known(share, () => share * DATA.span), FINE);
  fill(byId("facts"), {
    [DATA.subject]: slice.subject,
    Series: slice.series,
    "Maps in": slice.folder,
    Position: known(slice.z, (z) => `${fixed(z, 1)} mm`),
    Guarantee: slice.void ? `none (${slice.void.split(":")[0]})` : "applies",
    [`Missed in the ${DATA.body}`]: percent(slice.body_miss_rate),
    [`Width in the ${DATA.body}`]: amount(slice.body_width, FINE),
    "Missed, all pixels": percent(slice.miss_rate),
    "Width, all pixels": amount(slice.mean_width, FINE),
    SSIM: known(slice.ssim, (ssim) => fixed(ssim, 4)),
    RMSE: amount(slice.rmse, FINE),
    "Review score": spread(slice.shift_score),
    "Flagged above": spread(slice.threshold),
  });
  byId("position").textContent = `Slice ${index + 1} of ${SLICES.length}`;
  const flag = { true: "Flagged for review", false: "Not flagged", null: "" }[slice.flagged];
  byId("flag").textContent = [slice.void ? "No guarantee" : "Guarantee applies", flag].filter(Boolean).join(". ");
  byId("flag").classList.toggle("raised", Boolean(slice.flagged || slice.void));
  document.body.classList.toggle("is-flagged", slice.flagged === true);
  byId("why").hidden = !slice.flagged;
  const doubt = DATA.maps.includes("epistemic") ? "The networks disagree there" : "The method is unsure there";
  byId("why").firstChild.textContent =
    `In the orange ring, around row ${slice.row} and column ${slice.column}, the review score is ${spread(slice.shift_score)}. ` +
    `On the calibration ${DATA.subject.toLowerCase()}s that rarely passes ${spread(slice.threshold)}. ` +
    `${doubt}, or the image shows metal. ` +
    "It may be unlike the training data. Do not rely on the intervals of this slice's pixels, or of a region near it.";
}

// A card for each region of the series `key`. `visit` gets the slice where a region is largest, and its box.
function listRegions(key, visit) {
  const regions = new Map();
  for (const row of DATA.regions.filter((one) => one.viewer_series === key)) {
    regions.set(row.region, [...(regions.get(row.region) ?? []), row]);
  }
  const cards = [...regions].map(([label, rows]) => {
    const sizes = SLICES.map((slice) => (slice.series === key ? (slice.places[label]?.[0] ?? 0) : 0));
    const largest = sizes.indexOf(sizes.reduce((one, other) => Math.max(one, other)));
    const heading = element("h3", /^\d/.test(label) ? `Region ${label} ` : label);
    if (sizes[largest]) {
      const onclick = () => visit(largest, SLICES[largest].places[label].slice(1));
      heading.append(Object.assign(element("button", `Show in slice ${largest + 1}`), { onclick }));
    }
    const promises = [...new Set(rows.map((row) => row.promise))].map((promise) => {
      const titles = rows.filter((row) => row.promise === promise).map((row) => measurement(row)[0]);
      return element("small", `${titles.join(", ")}. ${promise}`);
    });
    const card = element("article", "", heading, fill(element("dl"), Object.fromEntries(rows.map(measurement))), ...promises);
    card.dataset.label = label;
    return card;
  });
  byId("regions").hidden = !cards.length;
  byId("regions").lastChild.replaceChildren(...cards);
}

function measurement(row) {
  const [, title, unit, factor, digits] = QUANTITIES.find(([start]) => row.quantity.startsWith(start));
  const [estimate, lower, upper, truth] = [row.estimate, row.lower, row.upper, row.truth].map((value) =>
    known(value, () => fixed(value * factor, digits)),
  );
  const missing = row.promise.includes("not detected") ? "not detected" : "not known";
  const text = estimate ? `${estimate} ${unit}${lower ? ` (${lower} to ${upper})` : ""}` : missing;
  // Such as share_under_minus_950_hu.
  const words = row.quantity.replace("minus_", "−").replace(/_hu$/, " HU").replaceAll("_", " ");
  return [title ?? words[0].toUpperCase() + words.slice(1), truth ? `${text}, truth ${truth}${estimate ? "" : ` ${unit}`}` : text];
}
