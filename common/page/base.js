// Helpers shared by the pages. User-supplied text goes only into text nodes and titles.
"use strict";

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);

const formatNumber = (value) => value.toLocaleString("en-US");
const formatCount = (count, singular, plural) => `${formatNumber(count)} ${count === 1 ? singular : plural}`;
const toHexColor = (color) => "#" + color.toString(16).padStart(6, "0");
const toCssPercent = (fraction) => `${100 * fraction}%`;

function createElement(tag, properties, ...children) {
  const { style, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  for (const [name, value] of Object.entries(style ?? {})) node.style.setProperty(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

// The cells of a .row.
const drawBar = (name, fraction, color, value) => [
  createElement("span", { className: "clip" }, name),
  createElement("i", { style: { width: toCssPercent(fraction), background: color } }),
  createElement("b", {}, value),
];

function drawBox([xmin, ymin, xmax, ymax], color, name) {
  const style = {
    left: toCssPercent(Math.min(xmin, xmax)),
    top: toCssPercent(Math.min(ymin, ymax)),
    width: toCssPercent(Math.abs(xmax - xmin)),
    height: toCssPercent(Math.abs(ymax - ymin)),
    "--color": color,
  };
  // Above the box if it fits, so that the label does not cover a small object.
  const nameStyle = { top: ymin > 0.08 ? "-14px" : "-2px" };
  return createElement("div", { className: "box", title: name, style },
    createElement("span", { className: "clip", style: nameStyle }, name));
}

function drawThumbnail({ thumbnail: dataUrl, source, width, height }, boxes) {
  const style = { "aspect-ratio": `${width} / ${height}`, width: toCssPercent(Math.min(1, width / height)) };
  return createElement("div", { className: "frame", style }, createElement("img", { src: dataUrl, alt: source }),
    boxes);
}
