// The queue of commands to a host. Few are in flight at a time, so a slow solve builds no backlog.

const MAX_IN_FLIGHT = 2; // Python solves one while the answer to the other travels
const ID_PREFIX = Math.random().toString(36).slice(2); // other views may share the session
let idCount = 0;

export const createId = () => `${ID_PREFIX}-${idCount++}`;

export class Connection {
  #inFlight = [];
  #waiting = [];
  #transmit;

  constructor(transmit) {
    this.#transmit = transmit;
  }

  get isBusy() {
    return this.#inFlight.length > 0;
  }

  /** A waiting command is replaced by a later one of the same gesture. */
  sendCommand(command) {
    if (command.gesture && this.#waiting.at(-1)?.gesture === command.gesture) this.#waiting.pop();
    this.#waiting.push({ ...command, id: createId() });
    this.#transmitWaiting();
  }

  /** Returns the command that a frame answers, if it is this view's. Answers come in order. */
  acknowledge(id) {
    const count = this.#inFlight.findIndex((command) => command.id === id) + 1;
    const answered = this.#inFlight.splice(0, count);
    this.#transmitWaiting();
    return answered.at(-1);
  }

  findPending(type) {
    return [...this.#inFlight, ...this.#waiting].findLast((command) => command.type === type);
  }

  #transmitWaiting() {
    for (const command of this.#waiting.splice(0, MAX_IN_FLIGHT - this.#inFlight.length)) {
      this.#inFlight.push(command);
      this.#transmit(command);
    }
  }
}
