// Builds the training report.
const RELOAD_SECONDS = 15, STALE_SECONDS = 3600;

const curves = data.curves.filter((curve) => curve.points.length);
const formatPercent = (fraction, digits = 0) => `${(100 * fraction).toFixed(digits)}%`;
const createNote = (text) => createElement("p", { className: "note" }, text);
const createHeading = (text) => createElement("h2", {}, text);
const isTestCurve = (curve) => curve.name.startsWith("test");

function formatDuration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const [count, majorUnit, minorUnit] = seconds < 3600 ? [seconds, "m", "s"] : [seconds / 60, "h", "m"];
  return `${Math.floor(count / 60)}${majorUnit} ${String(Math.floor(count % 60)).padStart(2, "0")}${minorUnit}`;
}

function showHeader() {
  const isRunning = data.state === "Training", written = new Date(1000 * data.written);
  document.title = `${data.name}: training report`;
  getElement("name").textContent = data.name;
  Object.assign(getElement("state"), { textContent: data.state, className: data.state });
  getElement("settings").textContent = data.settings;
  Object.assign(getElement("reason"), { textContent: data.reason, hidden: !data.reason });
  Object.assign(getElement("progress"), { hidden: !isRunning, max: Math.max(data.max_iter, 1), value: data.iteration });
  getElement("written").textContent =
    `Written by Shardline on ${written.toLocaleString()}. The curves' values are in metrics.csv.`;
  // A killed run cannot update its state.
  if (isRunning && Date.now() - written < 1000 * STALE_SECONDS) {
    setTimeout(() => location.reload(), 1000 * RELOAD_SECONDS);
  }
}

function showSummary() {
  const addMetric = (name, value) => getElement("figures").append(
    createElement("section", {}, createElement("div", { className: "note clip", title: name }, name),
      createElement("b", {}, value)));
  const metricCurves = curves.filter((curve) => isTestCurve(curve) && curve.chart !== "Loss");
  for (const { name, chart, points } of metricCurves.slice(0, 3)) {
    const value = points.at(-1)[1];
    addMetric(name, chart === "Accuracy" || chart === "mAP" ? formatPercent(value, 2) : formatCompact(value));
  }
  const loss = curves.find((curve) => curve.name === "train");
  if (loss) addMetric("train loss", formatCompact(loss.points.at(-1)[1]));
  addMetric(data.iteration < data.max_iter ? `iterations, of ${formatNumber(data.max_iter)}` : "iterations",
    formatNumber(data.iteration));
  if (data.epoch !== null) addMetric("epochs", formatCompact(data.epoch, 3));
  if (data.speed !== null) addMetric(`${data.unit}/s without tests`, formatNumber(Number(data.speed.toPrecision(3))));
  if (data.seconds !== null) addMetric("time", formatDuration(data.seconds));
}

function showCharts() {
  const titles = [...new Set(curves.map((curve) => curve.chart))];
  const getSortKey = (title) => (title === "Loss" ? -1 : title === "Learning rate" ? 1 : 0);
  const lastIteration = Math.max(data.iteration, ...curves.map((curve) => curve.points.at(-1)[0]));
  const redrawCallbacks = titles.sort((a, b) => getSortKey(a) - getSortKey(b)).map((title) => {
    // The first color always means training.
    const chartCurves = curves.filter((curve) => curve.chart === title).sort((a, b) => isTestCurve(a) - isTestCurve(b));
    const coloredCurves =
      chartCurves.map((curve, i) => ({ ...curve, color: COLORS[(i + isTestCurve(chartCurves[0])) % COLORS.length] }));
    return addChart(getElement("charts"), title, coloredCurves, { noisy: title !== "Learning rate", lastIteration });
  });
  window.onresize = () => redrawCallbacks.forEach((draw) => draw());
  window.onresize();
}

function drawConfusionMatrix({ names, rows, classes, total, right: correctCount }, testDescription) {
  const partial = names.length < classes, columnNames = partial ? [...names, "any other"] : names;
  const createHeaderCell = (name) => createElement("th", { title: name },
    createElement("div", { className: name.length > 2 ? "clip long" : "clip" }, name === " " ? "\u2423" : name));
  const lines = rows.map((counts, truth) => {
    const sum = counts.reduce((a, b) => a + b);
    const cells = counts.map((count, predicted) => {
      // The square root keeps rare errors visible.
      const intensity = count && Math.sqrt(count / sum), color = predicted === truth ? "--accent" : "--error";
      return createElement("td", {
        className: intensity > 0.75 ? "strong" : "",
        title: `${names[truth]} predicted as ${columnNames[predicted]}: ${formatNumber(count)} of ${formatNumber(sum)}`,
        style: { background: `color-mix(in srgb, var(${color}) ${toCssPercent(intensity)}, var(--background))` },
      }, count ? formatCompactCount(count) : "");
    });
    return createElement("tr", {}, createHeaderCell(names[truth]), cells,
      createElement("td", { className: "recall" }, sum ? formatPercent(counts[truth] / sum) : ""));
  });
  const style = { "--cell": toCssPercent(1 / (columnNames.length + 1)) };
  const table = createElement("table", { className: names.length > 12 ? "matrix dense" : "matrix", style },
    createElement("thead", {},
      createElement("tr", {}, createElement("th", {}), columnNames.map(createHeaderCell), createHeaderCell("recall"))),
    createElement("tbody", {}, lines));
  const truncationNote = partial
    ? ` Shown are the ${names.length} most confused of ${formatNumber(classes)} classes.` : "";
  return createElement("section", {}, createHeading("Confusion matrix"),
    createNote("Rows are true classes and columns predicted ones. " +
      `${formatNumber(correctCount)} of ${formatNumber(total)} correct ${testDescription}.${truncationNote}`),
    createElement("div", { className: "scroll" }, table));
}

const drawImage = (image, boxes) =>
  (image.thumbnail ? drawThumbnail(image, boxes) : createNote(`record ${image.record}`));

function drawPredictions(title, predictions) {
  const figures = predictions.map(({ image, truth, guess: predicted, right: correct, confidence }) =>
    createElement("figure", {
      title: `Record ${image.record} (${image.source}) is ${truth}; ` +
        `predicted ${predicted}, ${formatPercent(confidence)}`,
    },
      drawImage(image, []),
      createElement("figcaption", {},
        createElement("div", { className: "clip" },
          createElement("b", { className: correct ? "right" : "wrong" }, predicted)),
        createElement("div", { className: "clip" }, correct ? formatPercent(confidence) : `is ${truth}`))));
  return figures.length ? [createHeading(title), createElement("div", { className: "predictions" }, figures)] : [];
}

function drawStreams({ streams, characters }) {
  const lines = streams.filter((tokens) => tokens.length).map((tokens) =>
    createElement("p", { className: "stream" }, tokens.flatMap(({ truth, guess, right, confidence }) => [
      createElement("span",
        { className: right ? "" : "wrong", title: `predicted "${guess}", ${formatPercent(confidence)}` }, truth),
      characters ? "" : " ",
    ])));
  const help = createNote("Marked tokens were not the net's first choice. Point at one to see what was.");
  return lines.length ? [createHeading("Sample predictions"), help, ...lines] : [];
}

function drawClassifier(classifier, testDescription) {
  const samples = [
    ...drawPredictions("Sample predictions", classifier.samples),
    ...drawPredictions("Most confident mistakes", classifier.mistakes),
    ...drawStreams(classifier),
  ];
  return createElement("div", { className: "test" },
    drawConfusionMatrix(classifier.matrix, testDescription),
    samples.length ? createElement("section", {}, samples) : []);
}

function drawDetections({ image, found: detections, truth, objects }) {
  const boxes = [
    ...truth.map(({ corners, name }) => Object.assign(drawBox(corners, "", name), { className: "box truth" })),
    ...detections.map(({ corners, colour, name, score }) =>
      drawBox(corners, toHexColor(colour), `${name} ${formatPercent(score)}`))
      .reverse(),
  ];
  return createElement("figure", { title: image.source }, drawImage(image, boxes),
    createElement("figcaption", { className: "clip" },
      createElement("b", {}, `${detections.length} found`),
      `, ${objects} labelled \u00b7 ${image.source.split("/").at(-1)}`));
}

function drawDetector({ protocol, precisions, classes, scenes, min_score: minScore }, testDescription) {
  const rows = precisions.map(({ name, colour, ap, objects }) =>
    createElement("div", {
      className: "row", title: `${name}: ${formatCount(objects, "object", "objects")}`,
      style: { "--color": toHexColor(colour) },
    }, drawBar(name, ap, "var(--accent)", formatPercent(ap, 1))));
  const truncationNote = rows.length < classes
    ? ` Shown are the ${rows.length / 2} best and worst of ${formatNumber(classes)}.` : "";
  return createElement("div", { className: "test stacked" },
    createElement("section", { className: "precisions" }, createHeading("Average precision by class"),
      createNote(`${protocol}, ${testDescription}.${truncationNote}`),
      createElement("div", { className: "rows" }, rows)),
    createElement("section", {},
      createElement("div", { className: "heading" }, createHeading("Sample predictions"),
        createElement("label", {}, createElement("input", { type: "checkbox", className: "show-truth", checked: true }),
          "labelled boxes, dashed")),
      createElement("div", { className: "scenes" }, scenes.map(drawDetections)),
      createNote(`Detections that score at least ${formatPercent(minScore)}.`)));
}

function showTests() {
  for (const { iteration, source, classifier, detector } of data.tests.filter(Boolean)) {
    const testDescription = `on ${source} at iteration ${formatNumber(iteration)}`;
    if (classifier) getElement("tests").append(drawClassifier(classifier, testDescription));
    if (detector) getElement("tests").append(drawDetector(detector, testDescription));
  }
}

showHeader();
showSummary();
showTests();
showCharts(); // Last, because a scroll bar changes the available width.
