// The report page. It shows what section.py hands it, and knows no model. Names only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const heads = document.querySelectorAll("script.head");
const section = heads[Number(location.hash.slice(1))] ? Number(location.hash.slice(1)) : 0;
const report = JSON.parse(heads[section].textContent);
const entries = JSON.parse(document.querySelectorAll("script.entries")[section].textContent);
entries.forEach((entry, number) => (entry.number = number));
const worstFirst = entries.slice().sort((a, b) => b.rank - a.rank);
const isWrong = (entry) => Boolean(entry.truth?.fault);

const SIGNS = { defect: "✕", review: "?", ok: "✓" };
const UNNAMED = "defect"; // the class of a confirmed finding that has none

// ---- Small helpers

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const fill = (element, ...children) => (element.replaceChildren(), filled(element, {}, children));

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const distinct = (values) => [...new Set(values)];
const figure = (value) => (typeof value === "number" ? String(Number(value.toPrecision(4))) : String(value));
const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
const share = (count, total) => (total ? `${count} of ${total} (${Math.round((100 * count) / total)}%)` : "unknown");
const badge = (verdict) => verdict && html("span", { class: `badge ${verdict}` }, `${SIGNS[verdict]} ${verdict}`);
const terms = (facts) => Object.entries(facts).flatMap(([name, own]) => [html("dt", {}, name), html("dd", {}, figure(own))]);
const option = (value, text = value) => html("option", { value }, text);
const fileName = (entry) => entry.name.split(/[\\/]/).pop();

function boxRound(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)].map(Math.round);
}

// ---- Corrections
// A correction is {label, markings}: the image's class, and each marking as the inspector left it.
// Each has a key of its own in the browser's storage, so that two tabs can't undo each other's work.

const corrections = new Map();
const PREFIX = `indzoo ${report.id} `;
const SAVED = `indzoo-saved ${report.id}`;
let isSaved = true;

function withStorage(work) {
  try {
    work(localStorage);
  } catch {
    byId("unkept").hidden = !report.choices.length; // it is switched off, or full
  }
}

function loadCorrections() {
  withStorage((storage) => {
    corrections.clear();
    for (const key of Object.keys(storage).filter((own) => own.startsWith(PREFIX))) {
      corrections.set(Number(key.slice(PREFIX.length)), JSON.parse(storage.getItem(key)));
    }
    isSaved = storage.getItem(SAVED) !== null;
  });
  showSaving();
}

function keep(entry, correction) {
  if (correction) corrections.set(entry.number, correction);
  else corrections.delete(entry.number);
  isSaved = false;
  withStorage((storage) => {
    storage.removeItem(SAVED);
    if (correction) storage.setItem(PREFIX + entry.number, JSON.stringify(correction));
    else storage.removeItem(PREFIX + entry.number);
  });
  showSaving();
}

function showSaving() {
  byId("saving").hidden = !report.choices.length;
  byId("save").disabled = !corrections.size;
  const state = !corrections.size ? "" : isSaved ? ", saved" : ", not yet saved";
  byId("corrected").textContent = `${counted(corrections.size, "image")} checked${state}`;
}

const choicesOf = (entry) => report.choices[entry.choices];
const markingsOf = (entry) => corrections.get(entry.number)?.markings ?? entry.markings;
const standing = (markings) => markings.filter((marking) => !marking.dismissed);

function classNames(choices) {
  const added = [...corrections.values()].flatMap((own) => [own.label, ...standing(own.markings).map((m) => m.label)]);
  const known = choices.names.length ? choices.names : [UNNAMED];
  const truths = choices.good === null ? [] : entries.map((entry) => entry.truth?.label);
  return distinct([...known, ...truths, ...added]).filter((name) => name && name !== choices.good);
}

// What the model said, as a correction to start from.
function startingPoint(entry) {
  if (corrections.has(entry.number)) return structuredClone(corrections.get(entry.number));
  const choices = choicesOf(entry);
  const named = (label) => (choices.names.includes(label) ? label : UNNAMED);
  const markings = structuredClone(entry.markings).map((marking) => ({ ...marking, label: named(marking.label) }));
  return { label: !choices.shape && choices.names.includes(entry.label) ? entry.label : null, markings };
}

// The classes that a correction gives its image; none for an image with nothing to find.
function classesIn(correction, choices) {
  const marked = choices.shape ? standing(correction.markings).map((marking) => marking.label) : [];
  return marked.length ? distinct(marked) : correction.label ? [correction.label] : [];
}

function inWords(entry) {
  const choices = choicesOf(entry);
  return classesIn(corrections.get(entry.number), choices).join(", ") || choices.nothing.toLowerCase();
}

// CVAT's XML for images: the one usual format that holds an image's class and its shapes together.
function correctionsFile() {
  const xml = document.implementation.createDocument(null, "annotations");
  const legal = (text) => String(text).replace(/[\0-\x1f\ud800-\udfff]/gu, "\ufffd");
  const add = (parent, tag, attributes = {}, text = "") => {
    const element = parent.appendChild(xml.createElement(tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, legal(value));
    element.textContent = legal(text);
    parent.append("\n");
    return element;
  };
  add(xml.documentElement, "version", {}, "1.1");
  const meta = add(xml.documentElement, "meta");
  add(meta, "source", {}, "indzoo report");
  // A later save from this browser replaces this one, so that an undone correction stays undone.
  withStorage((storage) => {
    if (!storage.getItem("indzoo-browser")) storage.setItem("indzoo-browser", String(Math.random()));
    add(meta, "session", {}, `${report.id} ${storage.getItem("indzoo-browser")}`);
  });
  add(meta, "dumped", {}, new Date().toISOString());
  const labels = add(add(meta, "task"), "labels");
  for (const name of distinct(report.choices.flatMap((own) => [own.good, own.false_alarm, ...classNames(own)]))) {
    if (name) add(add(labels, "label"), "name", {}, name);
  }
  for (const [number, correction] of [...corrections].sort((a, b) => a[0] - b[0])) {
    const entry = entries[number];
    const choices = choicesOf(entry);
    const image = add(xml.documentElement, "image", { id: number, name: entry.file, sha256: entry.sha256 });
    if (choices.good !== null) add(image, "tag", { label: classesIn(correction, choices)[0] ?? choices.good });
    for (const marking of choices.shape ? correction.markings : []) {
      const label = marking.dismissed ? choices.false_alarm : marking.label;
      if (!label) continue;
      if (choices.shape === "polygon") {
        for (const outline of marking.outlines) add(image, "polygon", { label, points: outline.join(";") });
      } else {
        // One box round pieces that lie apart would teach what is between them as a defect.
        const boxes = marking.outlines.length ? marking.outlines.map(boxRound) : [marking.box];
        for (const [xtl, ytl, xbr, ybr] of boxes) add(image, "box", { label, xtl, ytl, xbr, ybr });
      }
    }
  }
  return `<?xml version="1.0" encoding="utf-8"?>\n${new XMLSerializer().serializeToString(xml)}\n`;
}

function saveCorrections() {
  const href = URL.createObjectURL(new Blob([correctionsFile()], { type: "application/xml" }));
  const day = new Date().toLocaleDateString("sv"); // year, month, day
  html("a", { href, download: `corrections-${day}-${report.id.slice(0, 4)}.xml` }).click();
  isSaved = true;
  withStorage((storage) => storage.setItem(SAVED, "yes"));
  showSaving();
}

// ---- Markings and cards

// `unit` is the size of a screen pixel in the picture. Without a `caption` it is for a thumbnail.
function drawMarking(entry, marking, style, unit, caption) {
  const [x0, y0, x1, y1] = marking.box;
  const [left, top, width, height] = entry.frame;
  const clear = marking.outlines.length ? 4 * unit : 0; // of a small defect, which the box would hide
  const isBoxed = !marking.outlines.length || (marking.verdict && style !== "true");
  const above = Math.max(y0 - clear - 6 * unit, top + 14 * unit);
  const below = Math.min(y1 + clear + 15 * unit, top + height - 4 * unit);
  const y = style === "true" ? below : above; // so that the truth's caption and the finding's stay apart
  const x = Math.max(left, Math.min(x0 - clear, left + width - 8 * unit * (caption?.length ?? 0)));
  return svg(
    "g",
    { class: `marking ${style} ${marking.dismissed ? "dismissed" : ""}` },
    isBoxed && svg("rect", { x: x0 - clear, y: y0 - clear, width: x1 - x0 + 2 * clear, height: y1 - y0 + 2 * clear }),
    marking.outlines.map((outline) => svg("polygon", { points: outline.join(" ") })),
    caption && svg("text", { x, y, "font-size": 14 * unit }, caption),
  );
}

const styleOf = (marking) => (marking.drawn ? "drawn" : (marking.verdict ?? ""));
const nameOf = (marking) => (marking.kind ? `${marking.kind} in ${marking.label}` : marking.label);

function picture(entry, href) {
  const [x, y, width, height] = entry.frame;
  return svg("image", { href, x, y, width, height, preserveAspectRatio: "none" });
}

function card(entry, among) {
  const unit = Math.max(...entry.frame.slice(2)) / 160;
  const truth = entry.truth;
  const verdict = isWrong(entry) ? html("span", { class: "badge defect" }, `! ${truth.fault}`) : badge(entry.verdict);
  const said = entry.verdict === "ok" && !truth ? null : entry.label;
  const words = truth?.merit ? `${truth.merit[0]} ${figure(truth.merit[1])}` : (said ?? entry.words);
  return html(
    "button",
    { class: "card", title: entry.name, click: () => openViewer(among, among.indexOf(entry)) },
    svg(
      "svg",
      { viewBox: entry.frame.join(" "), "aria-hidden": true },
      picture(entry, entry.thumbnail),
      (truth?.markings ?? []).map((marking) => drawMarking(entry, marking, "true", unit)),
      standing(markingsOf(entry)).map((marking) => drawMarking(entry, marking, styleOf(marking), unit)),
    ),
    html("span", {}, verdict, " ", isWrong(entry) && truth.label && !truth.good ? truth.label : words),
    html("span", {}, fileName(entry)),
    corrections.has(entry.number) && html("b", { class: "badge done" }, `✎ ${inWords(entry)}`),
  );
}

// ---- The gallery. Only the rows near the window exist, so its length does not matter.

const CARD = { least: 170, height: 200, gap: 12 };
const cards = new Map();
let listed = [];
let cell = null; // of the confusion matrix, as [true, said]

function filter() {
  const [show, name, text] = [byId("by-verdict").value, byId("by-class").value, byId("by-name").value.toLowerCase()];
  const special = {
    all: () => true,
    wrong: isWrong,
    checked: (entry) => corrections.has(entry.number),
    unchecked: (entry) => !corrections.has(entry.number),
    cell: (entry) => entry.truth?.label === cell[0] && entry.truth.said === cell[1],
  };
  const isShown = special[show] ?? ((entry) => entry.verdict === show);
  listed = (byId("order").value === "worst" ? worstFirst : entries).filter(
    (entry) => isShown(entry) && (!name || labelsOf(entry).includes(name)) && entry.name.toLowerCase().includes(text),
  );
  byId("shown").textContent = (listed.length < entries.length ? `${listed.length} of ` : "") + counted(entries.length, "image");
  for (const button of byId("counts").children) button.setAttribute("aria-pressed", button.value === show && show !== "all");
  redrawGallery();
}

const labelsOf = (entry) => [entry.label, entry.truth?.label, ...entry.markings.flatMap((marking) => [marking.label, marking.kind])];

function redrawGallery() {
  cards.clear();
  byId("gallery").replaceChildren();
  showNearRows();
}

function showNearRows() {
  const gallery = byId("gallery");
  const columns = Math.max(1, Math.floor((gallery.clientWidth + CARD.gap) / (CARD.least + CARD.gap)));
  const [across, down] = [(gallery.clientWidth + CARD.gap) / columns, CARD.height + CARD.gap];
  gallery.style.height = `${Math.ceil(listed.length / columns) * down}px`;
  const top = -gallery.getBoundingClientRect().top;
  const first = Math.max(0, Math.floor(top / down) - 2) * columns;
  const end = Math.min(listed.length, Math.max(1, Math.ceil((top + innerHeight) / down) + 2) * columns);
  for (const [place, element] of cards) {
    if (place < first || place >= end) {
      element.remove();
      cards.delete(place);
    }
  }
  for (let place = end - 1; place >= first; place--) {
    if (cards.has(place)) continue;
    const element = card(listed[place], listed);
    const [left, row] = [(place % columns) * across, Math.floor(place / columns)];
    element.style.cssText = `left:${left}px;top:${row * down}px;width:${across - CARD.gap}px;height:${CARD.height}px`;
    gallery.insertBefore(element, cards.get(place + 1) ?? null); // in order, for the Tab key
    cards.set(place, element);
  }
}

function showOnly(value) {
  byId("by-verdict").value = value;
  byId("by-class").value = byId("by-name").value = "";
  filter();
  if (byId("images").getBoundingClientRect().top > innerHeight / 2) byId("images").scrollIntoView();
}

function showCounts() {
  const allJudged = Object.values(report.verdicts).reduce((a, b) => a + b, 0) === report.total;
  const verdicts = Object.keys(SIGNS).filter((verdict) => report.verdicts[verdict] || (allJudged && report.total));
  const tile = (value, kind, count, words) =>
    html("button", { value, class: kind, click: () => showOnly(value) }, html("b", {}, count.toLocaleString("en")), words);
  const isTest = entries.some((entry) => entry.truth?.judged);
  const isFilmed = report.series.some((series) => series.film);
  fill(
    byId("counts"),
    isTest && tile("wrong", "", entries.filter(isWrong).length, "! wrong"),
    verdicts.map((verdict) => tile(verdict, verdict, report.verdicts[verdict] ?? 0, `${SIGNS[verdict]} ${verdict}`)),
    tile("all", "", report.total, isFilmed ? "frames in all" : "in all"),
  );
  const shows = ["all", ...(isTest ? ["wrong"] : []), ...verdicts, ...(report.choices.length ? ["unchecked", "checked"] : [])];
  fill(byId("by-verdict"), shows.map((name) => option(name)), html("option", { value: "cell", hidden: "" }));
  const names = distinct(entries.flatMap(labelsOf)).filter(Boolean).sort();
  fill(byId("by-class"), option("", "all"), names.map((name) => option(name)));
  byId("by-class").parentElement.hidden = names.length < 2;
  byId("by-verdict").parentElement.hidden = shows.length < 2;
  byId("stills").hidden = !isFilmed;
}

// ---- Charts

function ticks([low, high], count) {
  const rough = (high - low) / count;
  const step = [1, 2, 5, 10].map((own) => own * 10 ** Math.floor(Math.log10(rough))).find((own) => own >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, place) => Number(((first + place) * step).toPrecision(10)));
}

// Axes with a grid, and the ways from values to pixels.
function chart(width, height, xs, ys, { xUnit = "", yUnit = "", whole = false }) {
  const [left, right, top, bottom] = [56, width - 16, 8, height - 22];
  const x = (value) => left + ((value - xs[0]) / (xs[1] - xs[0])) * (right - left);
  const y = (value) => bottom - ((value - ys[0]) / (ys[1] - ys[0])) * (bottom - top);
  const element = svg("svg", { class: "chart", width, height, role: "img" });
  for (const tick of ticks(ys, height / 36)) {
    element.append(svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }));
    element.append(svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, tick + yUnit));
  }
  for (const tick of ticks(xs, width / 90).filter((own) => !whole || Number.isInteger(own))) {
    element.append(svg("text", { x: x(tick), y: height - 5, "text-anchor": "middle" }, tick + xUnit));
  }
  const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, visibility: "hidden" });
  element.append(cursor);
  const pointAt = (value) => filled(cursor, { x1: x(value), x2: x(value), visibility: "visible" }, []);
  return { element, x, y, left, right, top, bottom, pointAt };
}

const nearest = (items, distance) => items.reduce((best, item) => (distance(item) < distance(best) ? item : best));

function curveInWords(curve, series) {
  const thing = series.film ? "frame" : "image";
  const frames = (states) => curve.spans.filter((span) => states.includes(span.state)).reduce((sum, span) => sum + span.frames, 0);
  const [outside, unmeasured] = [frames(["too small", "too large"]), frames(["not measured"])];
  const range = `mean ${figure(curve.mean)}, from ${figure(curve.minimum)} to ${figure(curve.maximum)} ${curve.unit} `;
  return html(
    "p",
    {},
    html("b", {}, `${curve.name}: `),
    curve.mean !== null && range,
    outside > 0 && [html("span", { class: "badge defect" }, `✕ ${counted(outside, thing)} outside the limits`), " "],
    curve.limits && !outside && !unmeasured && html("span", { class: "badge ok" }, "✓ within the limits"),
    unmeasured > 0 && html("span", { class: "badge review" }, `? ${counted(unmeasured, thing)} not measured`),
  );
}

function drawCurve(curve, series, width) {
  const points = curve.points;
  const limits = (curve.limits ?? []).filter((limit) => limit !== null);
  const values = [...points.flatMap((point) => point.slice(2)).filter((value) => value !== null), ...limits];
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const room = (high - low) * 0.15 || Math.abs(high) * 0.05 || 1;
  const [start, end] = [points[0][0], Math.max(points.at(-1)[0], curve.spans.at(-1)?.end ?? -Infinity)];
  const half = (end - start) / (series.count - 1) / 2 || 0.5;
  const height = series.curves.length > 1 ? 150 : 240;
  const plot = chart(width, height, [start - half, end + half], [low - room, high + room], series.seconds ? { xUnit: " s" } : { whole: true });
  const { element, x, y, left, right, top, bottom } = plot;
  element.setAttribute("aria-label", `${curve.name} in ${curve.unit}`);
  for (const isUnmeasured of [true, false]) {
    const spans = curve.spans.filter((span) => (span.state === "not measured") === isUnmeasured);
    const bars = spans.map((span) => `M${x(span.start - half)} ${top}h${Math.max(2, x(span.end + half) - x(span.start - half))}V${bottom}H${x(span.start - half)}z`);
    element.append(svg("path", { class: isUnmeasured ? "unmeasured" : "outside", d: bars.join("") }));
  }
  const steps = points.map(([at, , least, most], place) => {
    const goesOn = place > 0 && points[place - 1][2] !== null;
    return least === null ? "" : `${goesOn ? "L" : "M"}${x(at)} ${y(least)}V${y(most)}`;
  });
  element.append(svg("path", { class: "line", d: steps.join("") }));
  for (const [at, , value] of points.length < width / 10 ? points : []) {
    if (value !== null) element.append(svg("circle", { class: "dot", cx: x(at), cy: y(value), r: 3 }));
  }
  for (const limit of limits) {
    element.append(svg("line", { class: "bound", x1: left, x2: right, y1: y(limit), y2: y(limit) }));
    element.append(svg("text", { class: "note", x: left + 4, y: y(limit) - 4 }, `limit ${figure(limit)} ${curve.unit}`));
  }
  element.addEventListener("click", (event) => {
    const [, place] = nearest(points, (point) => Math.abs(x(point[0]) + element.getBoundingClientRect().left - event.clientX));
    if (series.film) byId("film").currentTime = place;
    else openViewer(entries, place);
  });
  return plot;
}

function showSeries() {
  const series = report.series[byId("series-choice").value];
  const film = byId("film");
  byId("series").hidden = false;
  byId("series-name").textContent = report.series.length > 1 ? "" : series.name;
  film.hidden = !series.film;
  if (series.film && film.getAttribute("src") !== series.film) film.src = series.film;
  byId("curves").replaceChildren();
  const plots = series.curves.map((curve) => drawCurve(curve, series, byId("curves").clientWidth));
  fill(byId("curves"), series.curves.flatMap((curve, place) => [curveInWords(curve, series), plots[place].element]));
  film.ontimeupdate = () => {
    const [at] = nearest(series.curves[0].points, (point) => Math.abs(point[1] - film.currentTime));
    for (const plot of plots) plot.pointAt(at);
  };
}

function listSeries() {
  const isOutside = (series) => series.curves.some((curve) => curve.spans.some((span) => span.state !== "not measured"));
  const names = report.series.map((series) => series.name + (isOutside(series) ? " (outside the limits)" : ""));
  fill(byId("series-choice"), names.map((name, place) => option(place, name)));
  byId("series-choice").value = Math.max(0, report.series.findIndex(isOutside));
  byId("series-choice").hidden = names.length < 2;
}

// ---- The closest calls. A plain defect teaches a model little; the parts on both sides of its limit teach it most.

const CLOSE_CALLS = 10;

function closeCalls() {
  const parts = worstFirst.filter((entry) => !entry.truth && choicesOf(entry)?.good && choicesOf(entry).shape);
  if (parts.length <= CLOSE_CALLS) return [];
  parts.sort((a, b) => b.score - a.score);
  const sides = [parts.findLast((entry) => entry.verdict !== "ok"), parts.find((entry) => entry.verdict === "ok")].filter(Boolean);
  const limit = (sides[0].score + sides.at(-1).score) / 2;
  return parts.sort((a, b) => Math.abs(a.score - limit) - Math.abs(b.score - limit)).slice(0, CLOSE_CALLS);
}

function showCloseCalls() {
  const calls = closeCalls();
  byId("close-calls").hidden = !calls.length;
  fill(byId("close-calls").querySelector(".strip"), calls.map((entry) => card(entry, calls)));
}

// ---- A test's answer

const MOST_IN_STRIP = 30;
const LIMIT_STEP = 0.0001;

function showWrong() {
  const wrong = worstFirst.filter(isWrong);
  const faults = distinct(wrong.map((entry) => entry.truth.fault));
  const kinds = faults.map((fault) => `${fault} ${wrong.filter((entry) => entry.truth.fault === fault).length}`);
  byId("wrong").hidden = !wrong.length;
  byId("wrong").querySelector("h2").textContent = `Wrong: ${kinds.join(", ")}`;
  fill(
    byId("wrong").querySelector(".strip"),
    wrong.slice(0, MOST_IN_STRIP).map((entry) => card(entry, wrong)),
    wrong.length > MOST_IN_STRIP && html("button", { click: () => showOnly("wrong") }, `All ${wrong.length}`),
  );
}

function showConfusion() {
  const truths = entries.map((entry) => entry.truth).filter((truth) => truth?.said);
  const rows = distinct(truths.map((truth) => truth.label)).sort();
  const columns = distinct([...rows, ...distinct(truths.map((truth) => truth.said)).sort()]);
  const row = (name) => {
    const own = truths.filter((truth) => truth.label === name);
    const cells = columns.map((said) => {
      const count = own.filter((truth) => truth.said === said).length;
      const click = () => {
        cell = [name, said];
        byId("by-verdict").lastChild.textContent = `${name}, called ${said}`;
        showOnly("cell");
      };
      const button = count > 0 && html("button", { click, title: `${name}, called ${said}` }, count);
      const style = `background: rgb(23 87 194 / ${(0.45 * count) / own.length})`;
      return html("td", { style, class: name === said ? "right" : "" }, button);
    });
    return html("tr", {}, html("th", { scope: "row" }, name), cells);
  };
  byId("confusion").hidden = !rows.length;
  fill(
    byId("confusion").querySelector("table"),
    html("thead", {}, html("tr", {}, html("th"), columns.map((name) => html("th", { scope: "col" }, name)))),
    html("tbody", {}, rows.map(row)),
  );
}

function showLimit() {
  const scoresOf = (good) => entries.filter((entry) => entry.truth?.good === good).map((entry) => entry.score);
  const [good, defective] = [scoresOf(true), scoresOf(false)];
  const escapes = (limit) => defective.filter((score) => score <= limit).length;
  const rejects = (limit) => good.filter((score) => score > limit).length;
  const scores = [...good, ...defective, report.limit].filter((score) => score < 1); // what scores 1 never passes
  const min = Math.max(LIMIT_STEP, scores.reduce((a, b) => Math.min(a, b)) - 0.01);
  const max = Math.min(1 - LIMIT_STEP, scores.reduce((a, b) => Math.max(a, b)) + 0.01);

  byId("limit").hidden = false;
  byId("limit-chart").replaceChildren();
  const plot = chart(byId("limit-chart").clientWidth, 150, [min, max], [0, 100], { yUnit: "%" });
  const limits = Array.from({ length: 300 }, (_, place) => min + ((max - min) * place) / 299);
  for (const [count, total, kind] of [[escapes, defective.length, "line"], [rejects, good.length, "line second"]]) {
    const points = limits.map((limit) => `${plot.x(limit)} ${plot.y((100 * count(limit)) / total)}`);
    if (total) plot.element.append(svg("polyline", { class: kind, points: points.join(" ") }));
  }
  filled(plot.element, { "aria-label": "Escapes and false rejects by pass limit, in percent" }, [
    svg("text", { class: "note", x: plot.x(report.limit), y: plot.bottom + 2, "text-anchor": "middle" }, "▲"),
  ]);
  byId("limit-chart").append(plot.element);

  const slider = byId("slider");
  if (!slider.oninput) Object.assign(slider, { min, max, value: report.limit });
  slider.oninput = () => {
    // The counts are those of the very number in the command.
    const isInUse = Math.abs(slider.value - report.limit) < 1e-9;
    const limit = isInUse ? report.limit : Number(Number(slider.value).toFixed(4));
    byId("escapes").textContent = share(escapes(limit), defective.length);
    byId("rejects").textContent = share(rejects(limit), good.length);
    byId("limit-value").textContent = limit.toFixed(4) + (isInUse ? " (▲ in use)" : "");
    byId("command").textContent = `${report.command} ${limit}`;
    plot.pointAt(limit);
  };
  slider.oninput();
}

// ---- The viewer. Every pane looks at the same place, given by its centre and a zoom.

const MOST_SCREEN_PIXELS = 40; // for one of the image's
const MARGIN = 1.05; // round the whole image, for findings at its edge
const viewer = { among: [], place: 0, entry: null, centre: [0, 0], zoom: 1, only: null, selected: null, draft: null, hint: "" };
const panes = byId("panes");

function openViewer(among, place) {
  if (!among[place]) return;
  Object.assign(viewer, { among, place, entry: among[place], selected: null, draft: null, hint: "" });
  if (!viewer.entry.pictures.some(([title]) => title === viewer.only)) viewer.only = null;
  if (!byId("viewer").open) byId("viewer").showModal();
  byId("viewer-name").textContent = fileName(viewer.entry);
  byId("viewer-place").textContent = `${place + 1} of ${among.length}`;
  fit();
  showAbout(); // first, as it decides how much room the panes have
  showPanes();
}

function fit() {
  const [x, y, width, height] = viewer.entry.frame;
  Object.assign(viewer, { centre: [x + width / 2, y + height / 2], zoom: 1 });
}

function showPanes() {
  const { entry, only } = viewer;
  const titles = entry.pictures.length > 1 ? [null, ...entry.pictures.map(([title]) => title)] : [];
  const button = (title) => html("button", { "aria-pressed": title === only, click: () => showPicture(title) }, title ?? ["All ", html("kbd", {}, "V")]);
  fill(byId("picture-choice"), titles.map(button));

  const shown = entry.pictures.filter(([title]) => only === null || title === only);
  const scaleWith = (columns) =>
    Math.min(panes.clientWidth / columns / entry.frame[2], panes.clientHeight / Math.ceil(shown.length / columns) / entry.frame[3]);
  const columns = nearest(shown.map((_, place) => place + 1), (count) => -scaleWith(count));
  panes.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
  const pane = ([title, link]) =>
    html("figure", {}, svg("svg", {}, picture(entry, link), svg("g")), titles.length > 0 && html("figcaption", {}, title));
  fill(panes, shown.map(pane));
  look();
}

function showPicture(title) {
  viewer.only = title;
  showPanes();
}

// The size of a screen pixel in the picture.
function unitNow() {
  const pane = panes.firstChild.getBoundingClientRect();
  const [, , width, height] = viewer.entry.frame;
  return (MARGIN * Math.max(width / pane.width, height / pane.height)) / viewer.zoom;
}

function inside([x, y]) {
  const [left, top, width, height] = viewer.entry.frame;
  return [clamp(x, left, left + width), clamp(y, top, top + height)];
}

function look() {
  const { entry, draft } = viewer;
  const unit = unitNow();
  const pane = panes.firstChild.getBoundingClientRect();
  const [width, height] = [pane.width * unit, pane.height * unit];
  viewer.centre = inside(viewer.centre);
  panes.classList.toggle("close", unit < 0.5);
  panes.classList.toggle("drawing", draft !== null);
  for (const own of panes.querySelectorAll("svg")) {
    own.setAttribute("viewBox", [viewer.centre[0] - width / 2, viewer.centre[1] - height / 2, width, height].join(" "));
    fill(
      own.lastChild,
      (entry.truth?.markings ?? []).map((marking) => drawMarking(entry, marking, "true", unit, `true ${marking.label}`)),
      markingsOf(entry).map((marking, place) => {
        const style = styleOf(marking) + (place === viewer.selected ? " selected" : "");
        const caption = `${place + 1} ${marking.kind ?? marking.label}${marking.verdict === "review" ? "?" : ""}`;
        return drawMarking(entry, marking, style, unit, caption);
      }),
      draft?.length > 0 && drawMarking(entry, drawn(draft), "drawn", unit),
    );
  }
}

function zoomBy(factor, around = viewer.centre) {
  const closest = Math.max(1, unitNow() * viewer.zoom * MOST_SCREEN_PIXELS);
  const zoom = clamp(viewer.zoom * factor, 1, closest);
  viewer.centre = viewer.centre.map((own, axis) => around[axis] + ((own - around[axis]) * viewer.zoom) / zoom);
  viewer.zoom = zoom;
  if (zoom === 1) fit();
  look();
}

function goToSelected() {
  const box = markingsOf(viewer.entry)[viewer.selected]?.box;
  if (box) viewer.centre = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
}

function zoomIn() {
  if (viewer.zoom === 1) goToSelected();
  zoomBy(1.5);
}

function select(place) {
  viewer.selected = place;
  if (viewer.zoom > 1) goToSelected();
  look();
  showAbout();
}

function showAbout() {
  const { entry, selected, draft } = viewer;
  const truth = entry.truth;
  const finding = (marking, place) =>
    html(
      "button",
      { class: marking.dismissed ? "dismissed" : "", "aria-pressed": place === selected, click: () => select(place === selected ? null : place) },
      html("b", {}, `${place + 1} ${nameOf(marking)}`),
      html("span", { class: "quiet" }, marking.dismissed ? "false alarm" : [marking.verdict, marking.words].filter(Boolean).join(", ")),
    );
  fill(
    byId("about"),
    html("p", {}, badge(entry.verdict), " ", html("b", {}, entry.label)),
    entry.words && html("p", {}, entry.words),
    isWrong(entry) && html("p", {}, html("span", { class: "badge defect" }, `! ${truth.fault}`)),
    truth?.label && html("p", {}, "True class: ", html("b", {}, truth.label)),
    markingsOf(entry).map(finding),
    markingsOf(entry).length > 1 && html("p", { class: "quiet" }, html("kbd", {}, "↑"), " ", html("kbd", {}, "↓"), " pick one finding"),
    html("dl", {}, terms(entry.facts)),
    entry.name !== fileName(entry) && html("p", { class: "quiet" }, entry.name),
  );
  byId("toggle").hidden = !markingsOf(entry).length && !truth?.markings.length;
  const choices = choicesOf(entry);
  byId("correcting").hidden = !choices;
  if (!choices) return;
  const drawing = choices.shape === "box" ? "Drag a box. Or move this one with the arrows, size it with Shift, and press Enter." : "Click round it, then press Enter.";
  byId("said").textContent = draft ? drawing : viewer.hint || (corrections.has(entry.number) ? `✎ Checked: ${inWords(entry)}` : "Not checked yet");
  viewer.hint = "";
  byId("nothing").textContent = choices.nothing;
  byId("false-alarm").hidden = byId("draw").hidden = !choices.shape;
  byId("draw").firstChild.textContent = choices.shape === "box" ? "Draw a box" : "Draw the outline";
  byId("draw").setAttribute("aria-pressed", draft !== null);
  byId("new-class").hidden = choices.good === null;
  const names = choices.good === null && choices.names.length < 2 ? [] : classNames(choices);
  const button = (name, place) => html("button", { click: () => nameIt(name) }, name, " ", place < 9 && html("kbd", {}, place + 1));
  fill(byId("classes"), names.map(button));
}

// ---- Correcting

function correct(change, moveOn = false) {
  const correction = startingPoint(viewer.entry);
  change(correction, viewer.selected === null ? standing(correction.markings) : [correction.markings[viewer.selected]]);
  keep(viewer.entry, correction);
  viewer.draft = null;
  look();
  showAbout();
  if (moveOn) openViewer(viewer.among, viewer.place + 1);
}

function hint(words) {
  viewer.hint = words;
  showAbout();
}

function confirmIt() {
  const { entry } = viewer;
  if (!corrections.has(entry.number)) {
    // One key, pressed in passing, must not replace a true label by the model's mistake.
    if (isWrong(entry)) return hint("The model and the label disagree. Say what this image shows.");
    if (entry.verdict !== "ok" && !entry.markings.length) return hint("The model gave no answer to confirm. Say what this image shows.");
  }
  correct(() => {}, true);
}

function callItGood() {
  viewer.selected = null;
  correct((correction) => {
    correction.label = null;
    correction.markings = correction.markings.filter((own) => !own.drawn).map((own) => ({ ...own, dismissed: true }));
  }, true);
}

function dismiss() {
  if (!choicesOf(viewer.entry).shape) return;
  if (!markingsOf(viewer.entry).length) return hint("There is no finding here.");
  correct((correction, chosen) => {
    for (const marking of chosen) marking.dismissed = !marking.dismissed;
    correction.markings = correction.markings.filter((own) => !(own.drawn && own.dismissed));
    if (chosen.some((own) => own.drawn)) viewer.selected = null;
  });
}

function nameIt(name) {
  const choices = choicesOf(viewer.entry);
  if (name === choices.good) return callItGood();
  if (choices.good === null && viewer.selected === null && !standing(markingsOf(viewer.entry)).length) return hint("Draw it first.");
  correct((correction, chosen) => {
    for (const marking of chosen) Object.assign(marking, { label: name, dismissed: false });
    if (!choices.shape || !chosen.length) correction.label = name; // a defect somewhere, with no place given
  });
}

// Two spellings of a class would train as two, so a typed name becomes the one that is already there.
function nameTyped(text) {
  const choices = choicesOf(viewer.entry);
  const folded = (name) => name.normalize().toLowerCase().replace(/[-_\s]+/g, " ");
  if (text) nameIt([choices.good, ...classNames(choices)].find((name) => folded(name) === folded(text)) ?? text);
}

function undo() {
  keep(viewer.entry, null);
  viewer.draft = null;
  select(null);
}

// The marking that some points make: two corners of a box, or those of an outline.
function drawn(points) {
  const outline = points.map((point) => point.map((own) => Number(own.toFixed(1))));
  const outlines = choicesOf(viewer.entry).shape === "box" ? [] : [outline];
  return { box: boxRound(points), outlines, drawn: true, words: "drawn by you" };
}

function toggleDrawing() {
  const shape = choicesOf(viewer.entry).shape;
  const reach = Math.max(2, 30 * unitNow());
  const corners = [-reach, reach].map((offset) => inside(viewer.centre.map((own) => own + offset)));
  if (panes.classList.contains("plain")) LOOKING.h();
  viewer.draft = viewer.draft || !shape ? null : shape === "box" ? corners : [];
  select(viewer.selected);
}

function finishDrawing() {
  const choices = choicesOf(viewer.entry);
  const marking = drawn(viewer.draft);
  const [x0, y0, x1, y1] = marking.box;
  if (x1 - x0 < 2 || y1 - y0 < 2 || viewer.draft.length < (choices.shape === "box" ? 2 : 3)) return;
  correct((correction) => {
    const label = correction.label ?? standing(correction.markings).at(-1)?.label ?? (choices.names.length === 1 ? choices.names[0] : UNNAMED);
    if (choices.shape === "polygon") for (const own of correction.markings) own.dismissed ||= !own.drawn; // it replaces the model's
    correction.label = null;
    viewer.selected = correction.markings.push({ ...marking, label }) - 1;
  });
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function nudge(key, sizing) {
  const step = ARROWS[key].map((own) => own * Math.max(1, 10 * unitNow()));
  const moved = (point) => inside([point[0] + step[0], point[1] + step[1]]);
  if (viewer.draft) viewer.draft = viewer.draft.map((point, place) => (sizing && place === 0 ? point : moved(point)));
  else viewer.centre = moved(moved(moved(viewer.centre)));
  look();
}

function selectNext(step) {
  const places = [null, ...markingsOf(viewer.entry).keys()];
  select(places.at((places.indexOf(viewer.selected) + step) % places.length));
}

const LOOKING = {
  ArrowLeft: () => openViewer(viewer.among, viewer.place - 1),
  ArrowRight: () => openViewer(viewer.among, viewer.place + 1),
  ArrowUp: () => selectNext(-1),
  ArrowDown: () => selectNext(1),
  Escape: () => (viewer.draft ? toggleDrawing() : byId("viewer").close()),
  "+": zoomIn,
  "=": zoomIn,
  "-": () => zoomBy(1 / 1.5),
  0: () => zoomBy(0),
  h: () => byId("toggle").setAttribute("aria-pressed", !panes.classList.toggle("plain")),
  v: () => {
    const titles = [null, ...viewer.entry.pictures.map(([title]) => title)];
    showPicture(titles[(titles.indexOf(viewer.only) + 1) % titles.length]);
  },
};
const CORRECTING = {
  Enter: () => (viewer.draft ? finishDrawing() : confirmIt()),
  g: callItGood,
  f: dismiss,
  b: toggleDrawing,
  u: undo,
  n: () => byId("new-class").firstChild.focus(),
};

function actionOf(key) {
  if (!choicesOf(viewer.entry)) return LOOKING[key];
  const classButton = /^[1-9]$/.test(key) && byId("classes").children[key - 1];
  return LOOKING[key] ?? CORRECTING[key] ?? (classButton && (() => classButton.click()));
}

function onKey(event) {
  if (!byId("viewer").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  let action = key in ARROWS && (viewer.draft || event.shiftKey) ? () => nudge(key, event.shiftKey) : actionOf(key);
  if (event.target.matches("input")) action = key === "Escape" && (() => panes.focus());
  if (event.target.matches("button") && key === "Enter") return; // it was reached with Tab
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key in LOOKING) action(); // a key that is held down must not confirm image after image
}

// ---- Mouse and fingers

const pointers = new Map();
let pressed = null; // where a press began, and whether it has moved since

function pointOf(event, pane) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(pane.getScreenCTM().inverse());
  return [point.x, point.y];
}

function onPress(event) {
  const pane = event.target.closest("figure")?.firstChild;
  if (!pane || event.button) return;
  panes.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.clientX, event.clientY]);
  pressed = { pane, point: pointOf(event, pane), at: [event.clientX, event.clientY], moved: pointers.size > 1, pinched: pointers.size > 1 };
}

const isBoxing = () => viewer.draft && choicesOf(viewer.entry).shape === "box" && !pressed.pinched;
const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function onMove(event) {
  const [before, now] = [pointers.get(event.pointerId), [event.clientX, event.clientY]];
  if (!before || (!pressed.moved && apart(pressed.at, now) < 5)) return;
  pressed.moved = true;
  pointers.set(event.pointerId, now);
  const other = [...pointers.values()].find((own) => own !== now);
  if (other) {
    const between = { clientX: (now[0] + other[0]) / 2, clientY: (now[1] + other[1]) / 2 };
    return zoomBy(apart(now, other) / Math.max(1, apart(before, other)), pointOf(between, pressed.pane));
  }
  if (isBoxing()) viewer.draft = [inside(pressed.point), inside(pointOf(event, pressed.pane))];
  else if (viewer.zoom > 1) viewer.centre = viewer.centre.map((own, axis) => own - (now[axis] - before[axis]) * unitNow());
  look();
}

function onRelease(event) {
  if (!pointers.delete(event.pointerId) || event.type === "pointercancel") return;
  if (isBoxing()) return pressed.moved && finishDrawing();
  if (pressed.moved) return;
  if (viewer.draft) {
    viewer.draft.push(inside(pressed.point));
    return look();
  }
  const [x, y] = pressed.point;
  const place = markingsOf(viewer.entry).findLastIndex(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
  viewer.selected = place < 0 ? null : place;
  look();
  showAbout();
}

function onWheel(event) {
  const pane = event.target.closest("figure")?.firstChild;
  event.preventDefault();
  if (pane) zoomBy(Math.exp(-clamp(event.deltaY, -120, 120) / 300), pointOf(event, pane));
}

// ---- Start

function layOut() {
  if (report.series.length) showSeries();
  if (report.limit !== null) showLimit();
  redrawGallery();
}

function afterViewing() {
  const { place, among } = viewer;
  if (byId("by-verdict").value.endsWith("checked")) filter();
  else redrawGallery();
  showWrong();
  showCloseCalls();
  if (among !== listed) return;
  if (!cards.has(place)) {
    const gallery = byId("gallery").getBoundingClientRect();
    scrollBy(0, gallery.top + (gallery.height * place) / listed.length - innerHeight / 2);
    showNearRows();
  }
  cards.get(place)?.focus();
}

function onViewerClick(event) {
  const key = event.target.closest("[data-key]")?.dataset.key;
  if (key) actionOf(key)();
  if (!event.target.matches("input") && event.detail) panes.focus(); // so that Enter confirms after a click too
}

function onNewClass(event) {
  event.preventDefault();
  nameTyped(event.target.firstChild.value.trim());
  event.target.reset();
  panes.focus();
}

function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  navigator.clipboard?.writeText(byId("command").textContent).catch(() => {}); // it stays selected, to copy by hand
}

filled(panes, { pointerdown: onPress, pointermove: onMove, pointerup: onRelease, pointercancel: onRelease, wheel: onWheel }, []);
panes.addEventListener("touchmove", (event) => event.preventDefault()); // or a quick swipe swallows the next tap
filled(byId("viewer"), { click: onViewerClick, close: afterViewing }, []);
byId("new-class").addEventListener("submit", onNewClass);
byId("filters").addEventListener("input", filter);
byId("series-choice").addEventListener("input", showSeries);
byId("save").addEventListener("click", saveCorrections);
byId("copy").addEventListener("click", copyCommand);
addEventListener("keydown", onKey);
addEventListener("scroll", showNearRows, { passive: true });
addEventListener("resize", layOut);
new ResizeObserver(() => byId("viewer").open && showPanes()).observe(panes);
addEventListener("hashchange", () => location.reload());
addEventListener("storage", () => (loadCorrections(), redrawGallery()));

byId("jobs")?.children[section].setAttribute("aria-current", "page");
byId("scores").hidden = !Object.keys(report.scores).length;
fill(byId("scores").querySelector("dl"), terms(report.scores));
loadCorrections();
showCounts();
showWrong();
showCloseCalls();
showConfusion();
listSeries();
filter();
layOut();
