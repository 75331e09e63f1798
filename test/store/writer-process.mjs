// A process that notes requests in one shared session. It prints its count whenever all of them are known to be stored.
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { openLedger } from '../../dist/store/queued-ledger.js';

const { settings, session, request, total } = JSON.parse(process.argv[2]);
const ledger = openLedger(settings, pino(process.stderr));

for (let count = 1; count <= total; count++) {
  ledger.noteSession(session);
  ledger.noteRequest(request);
  if (count % 20 === 0) await sleep(1);
  if (count % 1000 === 0) {
    while (ledger.health().queued > 0) await sleep(5);
    console.log(count);
  }
}
await ledger.close(25_000);
