// The table of data points.

import { createElement, setAttributes, setText, setVisible } from "./dom.js";
import { formatNumber, formatRelative } from "./numbers.js";
import { createCard } from "./panels.js";

const MAX_LISTED_ROWS = 12;

/** Each column's heading, whether it applies to a frame, and its text for a row. */
const TABLE_COLUMNS = [
  ["i", () => true, (_, row) => String(row)],
  ["y", () => true, ({ y }, row) => (y[row] > 0 ? "+1" : "−1")],
  [
    "weight",
    ({ infeasibility }) => infeasibility,
    ({ infeasibility }, row) => formatNumber(infeasibility.weights[row]),
  ],
  ["α", ({ answer }) => answer, ({ answer }, row) => formatNumber(answer.alpha[row])],
  ["m", ({ answer }) => answer, ({ answer }, row) => formatRelative(answer.margins[row], 1)],
  [
    "ξ",
    hasSlack,
    ({ answer }, row) =>
      answer.roles?.[row] === "on the margin" ? "0" : formatRelative(Math.max(1 - answer.margins[row], 0), 1),
  ],
  ["μ", hasSlack, ({ answer, lam }, row) => formatRelative(lam - answer.alpha[row], lam)],
  [
    "position",
    ({ answer }) => answer?.roles,
    ({ answer }, row) => answer.roles[row].replace("on the", "on").replace(" the margin", ""),
  ],
];

function hasSlack({ answer, loss }) {
  return answer && loss === "hinge";
}

export class PointTable {
  constructor(view) {
    this.headings = TABLE_COLUMNS.map(([heading]) =>
      createElement("th", { scope: "col", "data-column": heading }, heading),
    );
    this.lines = Array.from({ length: MAX_LISTED_ROWS }, () => {
      const line = createElement(
        "tr",
        {},
        ...TABLE_COLUMNS.map(([heading]) => createElement("td", { "data-column": heading })),
      );
      line.addEventListener("pointerenter", () => view.hover(Number(line.dataset.row)));
      line.addEventListener("pointerleave", () => view.hover(null));
      line.addEventListener("click", () => view.select(Number(line.dataset.row)));
      return line;
    });
    const table = createElement(
      "table",
      {},
      createElement("thead", {}, createElement("tr", {}, ...this.headings)),
      createElement("tbody", {}, ...this.lines),
    );
    this.note = createElement("p", { class: "ks-note" });
    this.element = createCard("ks-table", "Data points", table, this.note);
    this.listedRows = [];
  }

  drawFrame(frame, marks) {
    // The list stays as it is while its own rows are pointed at.
    if (frame !== this.frame || (marks.activeRow !== null && !this.listedRows.includes(marks.activeRow))) {
      this.listedRows = chooseRows(frame, marks);
    }
    this.frame = frame;
    const isShown = TABLE_COLUMNS.map(([, applies]) => Boolean(applies(frame)));
    this.headings.forEach((heading, column) => setVisible(heading, isShown[column]));
    this.lines.forEach((line, index) => {
      const row = this.listedRows[index];
      setVisible(line, row !== undefined);
      if (row === undefined) return;
      setAttributes(line, {
        "data-row": row,
        "data-label": frame.y[row],
        "data-is-support": (frame.answer?.alpha ?? frame.infeasibility?.weights)?.[row] > 0,
        "data-mark": marks.violatingRows.includes(row)
          ? "violation"
          : marks.smoRows.includes(row)
            ? "smo"
            : "",
        "aria-current": row === marks.activeRow,
      });
      TABLE_COLUMNS.forEach(([, , formatCell], column) => {
        setVisible(line.children[column], isShown[column]);
        setText(line.children[column], isShown[column] ? formatCell(frame, row) : "");
      });
    });
    const criterion = frame.infeasibility
      ? "of largest weight"
      : frame.loss === "logistic"
        ? "of largest α"
        : "nearest to the margin";
    const isPartial = frame.y.length > MAX_LISTED_ROWS;
    const rule = frame.answer || frame.infeasibility ? `: those marked, and those ${criterion}` : "";
    setText(this.note, isPartial ? `${MAX_LISTED_ROWS} of ${frame.y.length}${rule}.` : "");
  }
}

function chooseRows({ answer, infeasibility, loss, y }, { activeRow, smoRows, violatingRows }) {
  const getRank = (row) => {
    if (!answer) return -(infeasibility?.weights[row] ?? 0);
    return loss === "logistic" ? -answer.alpha[row] : Math.round(1e9 * Math.abs(answer.margins[row] - 1));
  };
  const ranked = [...y.keys()].sort((a, b) => getRank(a) - getRank(b));
  const rows = new Set([...(activeRow === null ? [] : [activeRow]), ...smoRows, ...violatingRows, ...ranked]);
  return [...rows].slice(0, MAX_LISTED_ROWS).sort((a, b) => a - b);
}
