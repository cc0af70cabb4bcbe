// Gives the command each signal exactly once.
//
// It shares our process group, so what a terminal or a scheduler sends to the group reaches it
// directly, and only what is sent to us alone must be passed on. A second copy would do harm: a
// second SIGINT interrupts the handler that saves a checkpoint. Nothing in a signal says which kind
// it is, so a shell in the same group stands witness: what it gets too went to the group.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { monotonicMs } from '../core/clock.js';
import { statOf } from './process.js';

const SIGNALS = [
  'SIGHUP',
  'SIGINT',
  'SIGQUIT',
  'SIGTERM',
  'SIGUSR1',
  'SIGUSR2',
  'SIGALRM',
  'SIGXCPU',
] as const;
const WITNESS_PATIENCE_MS = 150;

// A trap interrupts `read`, which otherwise returns only once we are gone.
const WITNESS = `${SIGNALS.map((name) => `trap 'echo ${name}; again=1' ${name.slice(3)}`).join('\n')}
echo ready; again=1; while [ "$again" ]; do again=; read -r line; done`;

export class SignalRelay {
  readonly #witnessedAt = new Map<string, number>();

  /** Without a shell, every signal is passed on. */
  static async start(): Promise<SignalRelay> {
    const relay = new SignalRelay();
    const witness = spawn('/bin/sh', ['-c', WITNESS], {
      stdio: ['pipe', 'pipe', 'ignore'],
      env: {},
    });
    const lines = createInterface(witness.stdout).on('line', (line) =>
      relay.#witnessedAt.set(line, monotonicMs()),
    );
    await Promise.race([once(lines, 'line'), once(witness, 'exit')]).catch(() => {});
    return relay;
  }

  relayTo(command: ChildProcess): void {
    for (const signal of SIGNALS) {
      process.on(signal, () => {
        const since = monotonicMs() - WITNESS_PATIENCE_MS;
        const decide = () => {
          const witnessed = (this.#witnessedAt.get(signal) ?? -Infinity) >= since;
          if (!witnessed || statOf(command.pid!)?.group !== statOf(process.pid)?.group)
            command.kill(signal);
        };
        // setImmediate lets the witness's line be read first if the event loop was blocked.
        setTimeout(() => setImmediate(decide), WITNESS_PATIENCE_MS);
      });
    }
  }
}
