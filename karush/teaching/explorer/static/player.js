// Answers the view's commands from a recording. It solves nothing: it interpolates the exact path.

import { evaluatePoints } from "./classifier.js";
import { checkAnswer, describeOptimum } from "./kkt.js";
import { clampValue, formatNumber, interpolateValue } from "./numbers.js";

export class Player {
  #undoStack = [];
  #lastGesture = null;

  constructor({ frame, records }) {
    this.firstFrame = frame;
    this.records = records;
    this.initialState = {
      lam: frame.lam,
      loss: frame.loss,
      kernel: frame.kernel.name,
      smoStep: null,
      boundary: null,
    };
    this.state = this.#limitLam(this.initialState);
  }

  applyCommand(command) {
    if (command.type === "undo") {
      this.state = this.#undoStack.pop() ?? this.state;
      this.#lastGesture = null;
    } else {
      const next = this.#limitLam(this.#getNextState(command));
      const gesture = command.gesture ?? command.id;
      if (JSON.stringify(next) !== JSON.stringify(this.state) && gesture !== this.#lastGesture) {
        this.#undoStack.push(this.state);
        this.#lastGesture = gesture;
      }
      this.state = next;
    }
    const frame = { ...this.#buildFrame(), acknowledged: command.id, canUndo: this.#undoStack.length > 0 };
    if (["move", "add", "delete", "relabel"].includes(command.type))
      frame.message = "Editing a point needs Python: run karush explore.";
    return frame;
  }

  #getNextState(command) {
    const { state } = this;
    const solved = { ...state, smoStep: null, boundary: null };
    const record = this.records[state.kernel];
    switch (command.type) {
      case "set":
        return { ...solved, [command.name]: command.value };
      case "breakpoint": {
        const lams = record.path.vertices.map((vertex) => vertex.lam);
        const lam =
          command.direction > 0
            ? lams.find((value) => value > state.lam)
            : lams.findLast((value) => value < state.lam);
        return { ...solved, lam: lam ?? state.lam };
      }
      case "boundary":
        return { ...solved, boundary: { beta: command.beta, beta0: command.beta0 } };
      case "smo": {
        const lastStep = record[state.loss].smoSteps.length - 1;
        const smoStep = state.smoStep === null ? 0 : Math.min(state.smoStep + command.count, lastStep);
        return lastStep < 0 ? state : { ...solved, lam: this.firstFrame.lam, smoStep };
      }
      case "solve":
        return solved;
      case "reset":
        return this.initialState;
      default:
        return state;
    }
  }

  #getLamRange(kernel) {
    const { vertices } = this.records[kernel].path;
    return [vertices[0].lam, vertices.at(-1).lam];
  }

  #limitLam(state) {
    return state.smoStep === null
      ? { ...state, lam: clampValue(state.lam, ...this.#getLamRange(state.kernel)) }
      : state;
  }

  #buildFrame() {
    const { lam, loss, kernel, smoStep, boundary } = this.state;
    const { path, [loss]: record } = this.records[kernel];
    let frame = {
      ...this.firstFrame,
      ...record.frame,
      lam,
      ranges: { ...this.firstFrame.ranges, lam: this.#getLamRange(kernel) },
      recording: {
        kernelNames: Object.keys(this.records),
        breakpoints: path.events.map((event) => event.lam),
      },
    };
    if (smoStep !== null) {
      const step = record.smoSteps[smoStep];
      const answer = addMargins(frame, {
        ...step.answer,
        alpha: step.answer.fractions.map((fraction) => fraction * lam),
      });
      const note = loss === "hinge" ? ` This file holds SMO's steps for λ = ${formatNumber(lam)}.` : "";
      return { ...frame, ...step, answer, mode: "smo", message: step.message + (smoStep ? "" : note) };
    }
    if (loss === "hinge") {
      const answer = describeOptimum(frame, addMargins(frame, interpolatePath(path.vertices, lam)));
      const message = answer.certificate.optimal
        ? describePosition(path, lam)
        : "Rounding error is too large to confirm the path here.";
      frame = { ...frame, answer, message };
    }
    if (boundary) {
      const moved = addMargins(frame, { ...frame.answer, ...boundary, roles: null, interval: null });
      const certificate = checkAnswer(frame, moved, frame.answer.certificate.lower);
      frame = { ...frame, answer: { ...moved, certificate }, mode: "manual", message: "" };
    }
    return frame;
  }
}

function addMargins(frame, answer) {
  return {
    ...answer,
    margins: evaluatePoints(frame, answer, frame.X).map((value, row) => frame.y[row] * value),
  };
}

/** No point changes its position between two vertices, so α, β and β₀ are linear in λ there. */
function interpolatePath(vertices, lam) {
  const index = Math.max(
    vertices.findIndex((vertex) => vertex.lam >= lam),
    1,
  );
  const [start, end] = [vertices[index - 1], vertices[index]];
  const fraction = (lam - start.lam) / (end.lam - start.lam);
  const interpolateList = (name) =>
    start[name]?.map((value, k) => interpolateValue(value, end[name][k], fraction));
  const alpha = start.fractions.map((value, row) =>
    value === end.fractions[row]
      ? value * lam
      : interpolateValue(value * start.lam, end.fractions[row] * end.lam, fraction),
  );
  const beta0 = interpolateValue(start.beta0, end.beta0, fraction);
  return {
    alpha,
    beta0,
    beta: interpolateList("beta"),
    nodes: start.nodes,
    nodeValues: interpolateList("nodeValues"),
  };
}

function describePosition({ events, isComplete, vertices }, lam) {
  const current = events.filter((event) => event.lam === lam);
  if (current.length) {
    const changes = current
      .slice(0, 2)
      .map(({ row, before, after }) => `point ${row} goes from ${before.split(" ")[0]} to ${after}`);
    return `A breakpoint: as λ grows, ${changes.join(", and ")}${current.length > 2 ? `; ${current.length - 2} more change too` : ""}.`;
  }
  if (!isComplete && lam === vertices.at(-1).lam)
    return "The certified path ends here, because of rounding error or its time limit.";
  if (isComplete && events.every((event) => event.lam < lam))
    return "Past the last breakpoint: a larger λ gives the same classifier.";
  return "From the exact path: α and β are linear in λ between the breakpoints marked on the slider.";
}
