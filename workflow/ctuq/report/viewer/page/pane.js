// One panel: a map under a window, with the outlines, the flag's ring and the pointer over it.

class Pane {
  constructor(figure, names, first, chosen) {
    for (const part of "map window frame layer picture outlines peak pointer corner scale low high".split(" ")) {
      this[part] = figure.querySelector(`.${part}`);
    }
    this.map.append(...names.map((name) => new Option(TITLES[name], name)));
    this.choose(first);
    this.map.onchange = () => {
      this.choose(this.map.value);
      chosen();
    };
    this.window.onchange = chosen;
  }

  choose(name) {
    const before = this.window.value;
    this.map.value = name;
    this.window.replaceChildren(...Object.keys(windowsOf(name)).map((one) => new Option(one, one, false, one === before)));
  }

  // If the window clips this value of the image, as that for soft tissue does a lung, take one that shows it.
  reveal(value) {
    const shows = (name) => WINDOWS[name][0] < value && value < WINDOWS[name][1];
    if (this.map.value in DATA.tops || shows(this.window.value)) return;
    this.window.value = Object.keys(WINDOWS).find(shows) ?? this.window.value;
  }

  draw({ index, maps, side, outlines, draw }) {
    const name = this.map.value;
    const values = maps[name === "draw" ? `draw${draw}` : name];
    const range = windowsOf(name)[this.window.value];
    const colours = name in DATA.tops ? MAGMA : GREY;
    this.picture.width = this.picture.height = side;
    paint(this.picture, values ?? [], range, colours);
    paint(this.scale, [...colours.keys()], [0, 255], colours);
    const title = name === "draw" ? `Draw ${draw + 1}` : TITLES[name];
    this.corner.textContent = `Slice ${index + 1} · ${title}${values ? "" : " is not known"}`;
    this.picture.setAttribute("aria-label", this.corner.textContent);
    this.low.textContent = Number(range[0].toPrecision(4));
    this.high.textContent = `${Number(range[1].toPrecision(4))} ${DATA.unit}`;

    // The overlay counts the maps' own pixels, of which the picture may show only some.
    const full = side * DATA.stride;
    const { row, column } = SLICES[index];
    this.outlines.parentNode.setAttribute("viewBox", `0 0 ${full} ${full}`);
    for (const [key, value] of Object.entries({ cx: column + 0.5, cy: row + 0.5, r: 0.05 * full })) {
      this.peak.setAttribute(key, value);
    }
    this.outlines.replaceChildren(
      ...Object.values(outlines).map((steps) => {
        const path = document.createElementNS(this.outlines.namespaceURI, "path");
        path.setAttribute("d", steps);
        return path;
      }),
    );
  }

  place({ zoom, corner }) {
    const [left, top] = corner.map((share) => `${-100 * share * zoom}%`);
    Object.assign(this.layer.style, { left, top, width: `${100 * zoom}%`, height: `${100 * zoom}%` });
    // Until it is zoomed, a finger on the picture scrolls the page.
    this.frame.style.touchAction = zoom > 1 ? "none" : "pan-y";
  }

  // A square around the pixel, with arms that find it in the whole slice and leave its neighbours in sight.
  mark({ pixel, pinned, side }) {
    let steps = "";
    if (pixel) {
      const [size, arm] = [DATA.stride, (side * DATA.stride) / 40];
      const [y, x] = pixel.map((cell) => (cell + 0.5) * size);
      steps = `M${x - size / 2} ${y - size / 2}h${size}v${size}h${-size}z`;
      for (const way of [-arm, arm]) steps += `M${x + way} ${y}h${way}M${x} ${y + way}v${way}`;
    }
    this.pointer.setAttribute("d", steps);
    this.pointer.classList.toggle("pinned", pinned);
  }
}
