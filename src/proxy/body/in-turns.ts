import type { IncomingMessage } from 'node:http';
import { ownTurn } from '../../base/pace.ts';

const CHUNKS_PER_TURN = 10_000;

/**
 * Starts reading a body, pausing regularly for other traffic. Node would otherwise read 2 MB in one turn of the event
 * loop, which in one-byte chunks is 350,000 calls.
 */
export function flowInTurns(request: IncomingMessage): void {
  let chunks = 0;
  request.resume().on('data', () => {
    if (++chunks % CHUNKS_PER_TURN !== 0) return;
    request.pause();
    void ownTurn().then(() => request.resume());
  });
}
