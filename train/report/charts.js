// Line charts. A curve has a name and points, each [iteration, mean, min, max].
const COLORS =
  ["var(--accent)", "var(--secondary)", "var(--success)", "#a063d0", "var(--error)", "#2aa5b0", "var(--muted)"];
const MARGIN = { left: 46, right: 12, top: 8, bottom: 22 };
const MAX_MARKERS = 40;

function formatCompact(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  return size !== 0 && (size < 1e-4 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

const formatCompactCount = (count) =>
  count >= 1e6 ? `${formatCompact(count / 1e6)}M`
    : count >= 1e4 ? `${formatCompact(count / 1e3)}k` : formatNumber(count);

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Returns round tick values that enclose the range.
function computeTicks(min, max, minStep = 0) {
  const span = Math.max(max - min, Math.abs(max) * 1e-3) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const step = Math.max(power * [1, 2, 5, 10].find((factor) => power * factor >= span / 5.5), minStep);
  const first = Math.floor(min / step + 1e-9), last = Math.max(Math.ceil(max / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}

// Smooths a noisy curve. The window narrows towards both ends, so that the endpoints are unchanged.
function computeMovingAverage(points) {
  const maxRadius = Math.floor(points.length / 80);
  return points.map(([iteration], index) => {
    const radius = Math.min(maxRadius, index, points.length - 1 - index);
    const neighbors = points.slice(index - radius, index + radius + 1);
    return [iteration, neighbors.reduce((sum, point) => sum + point[1], 0) / neighbors.length];
  });
}

function drawCurve({ points, color }, noisy, x, y) {
  const formatPoints = (list, value = 1) => list.map((point) => `${x(point[0])},${y(point[value])}`).join(" ");
  const markers = points.length > MAX_MARKERS ? [] : points;
  const band = `${formatPoints(points, 3)} ${formatPoints([...points].reverse(), 2)}`;
  return [
    ...(noisy ? [createSvgElement("polygon", { points: band, fill: color, stroke: color, opacity: 0.22 })] : []),
    createSvgElement("polyline",
      { points: formatPoints(noisy ? computeMovingAverage(points) : points), stroke: color }),
    ...markers.map(([iteration, mean]) =>
      createSvgElement("circle", { cx: x(iteration), cy: y(mean), r: 3, fill: color })),
  ];
}

function drawPlot(plot, curves, { noisy, logarithmic, lastIteration, onPoint }) {
  const { clientWidth: width, clientHeight: height } = plot;
  const applyScale = logarithmic ? Math.log10 : (value) => value;
  const values = curves.flatMap((curve) => curve.points.flatMap((point) => point.slice(2).map(applyScale)));
  const finite = values.filter(Number.isFinite);
  const yTicks = computeTicks(Math.min(...finite), Math.max(...finite), logarithmic ? 1 : 0);
  const first = Math.min(...curves.map((curve) => curve.points[0][0]));
  const xTicks = computeTicks(first < lastIteration / 2 ? 0 : first, lastIteration, 1);
  const end = Math.max(lastIteration, xTicks[0] + 1), bottom = height - MARGIN.bottom;
  const x = (iteration) =>
    MARGIN.left + ((iteration - xTicks[0]) / (end - xTicks[0])) * (width - MARGIN.left - MARGIN.right);
  const toPixelY = (value) =>
    bottom - (Math.max(value - yTicks[0], 0) / (yTicks.at(-1) - yTicks[0])) * (bottom - MARGIN.top);
  const cursor = createSvgElement("line", { class: "cursor", y1: MARGIN.top, y2: bottom, visibility: "hidden" });
  plot.replaceChildren(createSvgElement("svg", { width, height, role: "img" },
    ...yTicks.flatMap((tick) => [
      createSvgElement("line", { x1: MARGIN.left, x2: x(end), y1: toPixelY(tick), y2: toPixelY(tick) }),
      createSvgElement("text", { x: MARGIN.left - 7, y: toPixelY(tick) + 4, "text-anchor": "end" },
        formatCompact(logarithmic ? 10 ** tick : tick, 5)),
    ]),
    ...xTicks.filter((tick) => tick <= end).map((tick) =>
      createSvgElement("text", { x: x(tick), y: height - 5, "text-anchor": "middle" }, formatCompactCount(tick))),
    ...curves.flatMap((curve) => drawCurve(curve, noisy, x, (value) => toPixelY(applyScale(value)))),
    cursor));
  plot.onpointermove = (event) => {
    const pointerX = event.clientX - plot.getBoundingClientRect().left;
    const selectNearer = (a, b) => (Math.abs(x(b[0]) - pointerX) < Math.abs(x(a[0]) - pointerX) ? b : a);
    const nearest = curves.map((curve) => curve.points.reduce(selectNearer));
    const cursorX = x(nearest.reduce(selectNearer)[0]);
    Object.entries({ x1: cursorX, x2: cursorX, visibility: "visible" }).forEach((pair) => cursor.setAttribute(...pair));
    onPoint(nearest);
  };
  plot.onpointerleave = () => {
    cursor.setAttribute("visibility", "hidden");
    onPoint(null);
  };
}

// Returns a function that draws the chart at its current size.
function addChart(parent, title, curves, { noisy, lastIteration }) {
  const plot = createElement("div", { className: "plot" }), legend = createElement("div", { className: "legend" });
  const showValues = (points) => legend.replaceChildren(...curves.map((curve, i) => {
    const [iteration, mean] = points ? points[i] : curve.points.at(-1);
    return createElement("span", { className: "clip" }, createElement("i", { style: { background: curve.color } }),
      `${curve.name} `, createElement("b", {}, formatCompact(mean)), points ? ` at ${formatNumber(iteration)}` : "");
  }));
  const toggle = createElement("input", { type: "checkbox" });
  const min = Math.min(...curves.flatMap((curve) => curve.points.map((point) => point[2])));
  const allowsLogScale = min >= 0 && curves.some((curve) => curve.points.some((point) => point[3] > 0));
  parent.append(createElement("section", {},
    createElement("div", { className: "heading" },
      createElement("h2", {}, title), createElement("label", { hidden: !allowsLogScale }, toggle, "log scale")),
    plot, legend));
  showValues(null);
  toggle.onchange = () =>
    drawPlot(plot, curves, { noisy, logarithmic: toggle.checked, lastIteration, onPoint: showValues });
  return toggle.onchange;
}

