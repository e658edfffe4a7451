// Builds the page of `dbtool browse`.
const classes = new Map(data.classes.map((entry) => [entry.label, entry]));
const MAX_CLASS_ROWS = 1000;

const getClassName = (label) => classes.get(label)?.name ?? String(label);
const getClassColor = (label) => toHexColor(classes.get(label)?.colour ?? 0xcccccc);
const getClassCount = (entry) => (data.detection ? entry.boxes : entry.records);
const getLabels = (card) => (data.detection ? card.boxes.map((box) => box[0]) : [card.label]);

function addChart(title, note, content) {
  getElement("charts").append(
    createElement("section", {}, createElement("h2", {}, title), content,
      createElement("p", { className: "note" }, note)),
  );
}

function addClassChart() {
  let entries = [...data.classes].sort((a, b) => getClassCount(b) - getClassCount(a));
  const maxCount = Math.max(entries.length ? getClassCount(entries[0]) : 0, 1);
  let note = `${data.detection ? "Boxes" : "Records"} of each class. Click one to see it.`;
  if (entries.length > MAX_CLASS_ROWS) {
    entries = [...entries.slice(0, MAX_CLASS_ROWS / 2), ...entries.slice(-MAX_CLASS_ROWS / 2)];
    note += ` Only the ${MAX_CLASS_ROWS / 2} largest and smallest are listed.`;
  }
  const rows = entries.map((entry) =>
    createElement("a", { className: "row", href: `#class=${entry.label}`, title: getClassName(entry.label) },
      drawBar(getClassName(entry.label), getClassCount(entry) / maxCount, getClassColor(entry.label),
        formatNumber(getClassCount(entry)))),
  );
  addChart("Classes", note, createElement("div", { className: "rows" }, rows));
}

// Bins grow by a factor of sqrt(2), and every second bin has a label.
function addHistogram(title, note, counts, firstLabeledBin, formatBin) {
  const maxCount = Math.max(...counts, 1);
  const columns = counts.map((count, bin) =>
    createElement("div", { className: "column", title: `about ${formatBin(bin)}: ${formatNumber(count)}` },
      createElement("i", { style: { height: `${Math.ceil((130 * count) / maxCount)}px` } }),
      createElement("span", {}, bin % 2 === firstLabeledBin ? formatBin(bin) : "")),
  );
  addChart(title, note, createElement("div", { className: "columns" }, columns));
}

function addHistograms() {
  const roundLabel = (value) => Number(value.toPrecision(value < 100 ? 2 : 4));
  const getBinScale = (bins) => 2 ** (bins / 2);
  if (data.detection) {
    addHistogram("Box size", "Side as a share of the image's (the root of the area).", data.box_sizes, 0,
      (bin) => `${roundLabel(100 * getBinScale(bin - 14))}%`);
    addHistogram("Box shape", "Width to height.", data.box_shapes, 1,
      (bin) => (bin < 7 ? `1:${roundLabel(getBinScale(7 - bin))}` : `${roundLabel(getBinScale(bin - 7))}:1`));
  }
  addHistogram("Image size", "The longer side, in pixels.", data.image_sizes, 0,
    (bin) => String(Math.round(32 * getBinScale(bin))));
}

function showTotals() {
  document.title = getElement("store").textContent = data.store;
  const totals = [formatCount(data.records, "record", "records"), formatCount(classes.size, "class", "classes")];
  if (data.detection) totals.push(formatCount(data.boxes, "box", "boxes"));
  if (data.described < data.records) totals.push(`all counts are of a sample of ${formatNumber(data.described)}`);
  getElement("totals").textContent = totals.join(" \u00b7 ");
}

const getRecordIndices = (diagnostic) =>
  diagnostic.examples.flatMap((example) => [example.record, example.same_as?.record]).filter(Number.isInteger);

function showDiagnostics() {
  for (const diagnostic of data.findings) {
    const items = diagnostic.examples.map((example) => {
      const subject = "record" in example
        ? `record ${example.record} (${example.source})` : getClassName(example.label);
      return createElement("li", {}, `${subject}: ${example.detail}`);
    });
    if (diagnostic.count > items.length) {
      items.push(createElement("li", {}, `and ${formatNumber(diagnostic.count - items.length)} more`));
    }
    const summary = createElement("summary", {}, `${diagnostic.title}: `,
      createElement("b", {}, formatNumber(diagnostic.count)), " ");
    if (getRecordIndices(diagnostic).length) {
      summary.append(createElement("a", { href: `#finding=${diagnostic.kind}` }, "see images"));
    }
    getElement("findings").append(createElement("details", { open: data.findings.length < 4 }, summary,
      createElement("ul", {}, items)));
  }
  if (!data.findings.length) getElement("findings").textContent = "Nothing looks wrong.";
  if (data.records_read < data.records) {
    getElement("coverage").textContent =
      `Duplicates were sought among ${formatNumber(data.records_read)} records only; 'dbtool lint' reads them all.`;
  }
}

function drawLabeledBox([label, xmin, ymin, xmax, ymax, difficult]) {
  const box = drawBox([xmin, ymin, xmax, ymax], getClassColor(label), getClassName(label));
  box.classList.toggle("difficult", difficult);
  return Object.assign(box, { label });
}

function drawCard(card) {
  const thumbnail = card.thumbnail
    ? drawThumbnail(card, card.boxes.map(drawLabeledBox))
    : createElement("p", {}, `No image: ${card.error}`);
  const heading = data.detection ? formatCount(card.boxes.length, "box", "boxes") : getClassName(card.label);
  const caption = createElement("figcaption", { title: `${card.source}, ${card.width}x${card.height}` },
    createElement("div", { className: "clip" }, createElement("b", {}, heading), ` #${card.record}`),
    createElement("div", { className: "clip" }, card.source));
  const figure = createElement("figure", { card }, thumbnail, caption);
  figure.onclick = () => {
    figure.classList.toggle("large");
    figure.scrollIntoView({ block: "nearest" });
  };
  return figure;
}

function populateFilter() {
  const createOption = (value, text) => createElement("option", { value }, text);
  const createGroup = (label, options) => (options.length ? [createElement("optgroup", { label }, options)] : []);
  const thumbnailLabels = new Set(data.cards.flatMap(getLabels));
  const diagnostics = data.findings.filter((diagnostic) => getRecordIndices(diagnostic).length);
  getElement("filter").append(
    createOption("", "everything"),
    ...createGroup("Findings",
      diagnostics.map((diagnostic) => createOption(`finding=${diagnostic.kind}`, diagnostic.title))),
    ...createGroup("Classes", data.classes
      .filter((entry) => thumbnailLabels.has(entry.label) || classes.size <= MAX_CLASS_ROWS)
      .map((entry) => createOption(`class=${entry.label}`, getClassName(entry.label)))),
  );
  getElement("filter").onchange = (event) => (location.hash = event.target.value);
}

// The filter is stored in the URL fragment, so links, the back button and bookmarks all work.
function applyFilter() {
  const query = new URLSearchParams(location.hash.slice(1));
  const label = query.has("class") ? Number(query.get("class")) : null;
  const diagnostic = data.findings.find(({ kind }) => kind === query.get("finding"));
  const records = diagnostic && getRecordIndices(diagnostic);
  let visibleCount = 0;
  for (const figure of getElement("cards").children) {
    const { card } = figure;
    figure.hidden = records ? !records.includes(card.record) : label !== null && !getLabels(card).includes(label);
    visibleCount += !figure.hidden;
    for (const box of figure.querySelectorAll(".box")) {
      box.classList.toggle("other", label !== null && box.label !== label);
    }
  }
  const total = label === null ? data.records : (classes.get(label)?.records ?? 0);
  getElement("shown").textContent = `${formatNumber(visibleCount)} of ${formatCount(total, "record", "records")}`;
  getElement("filter").value = location.hash.slice(1);
}

function showGallery() {
  const allSmall = data.cards.every((card) => Math.max(card.width, card.height) <= 64);
  getElement("cards").style.setProperty("--card", allSmall ? "104px" : data.detection ? "260px" : "180px");
  for (const card of data.cards) getElement("cards").append(drawCard(card));
  for (const control of document.querySelectorAll(".for-boxes")) control.hidden = !data.detection;
  populateFilter();
  applyFilter();
  window.onhashchange = () => {
    applyFilter();
    getElement("gallery").scrollIntoView();
  };
}

showTotals();
addClassChart();
addHistograms();
showDiagnostics();
showGallery();
