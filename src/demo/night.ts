import { mkdirSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { namedSessionId } from '../governor/sessions/digest.ts';
import { Recorder } from '../journal/recorder.ts';
import { applyUndo } from '../journal/undo.ts';
import { planUndo } from '../journal/undo-plan.ts';
import { closingLines } from '../operator/run-report.ts';
import { RunTally } from '../run/tally.ts';
import { RunWitness } from '../run/witness.ts';
import { listen } from '../server/listen.ts';
import type { RunningServices } from '../server/services.ts';
import { type Happening, play } from './agent.ts';
import { TIDIER } from './cast.ts';

/** An agent deletes files in the demo's own folder, under a real journal. Its report and a real undo follow. */
export async function* playAndUndo(services: RunningServices): AsyncGenerator<Happening> {
  const { home } = services.settings;
  const folder = join(realpathSync(home), 'novel');
  const drafts = join(folder, 'drafts');
  mkdirSync(drafts, { recursive: true });
  for (const name of ['chapter-1.md', 'chapter-2.md']) writeFileSync(join(drafts, name), `The only copy of ${name}.\n`);

  const { name } = TIDIER;
  const about = { home, userHome: homedir(), folder, name, session: namedSessionId('', name) };
  const recorder = new Recorder({ ...about, snapshots: true, say: () => {} });
  const tally = new RunTally();
  services.events.on('request', (record) => record.session === about.session && tally.add(record));
  await recorder.start();
  const port = await listen(services, { port: 0, witness: new RunWitness(recorder, tally) });
  try {
    for await (const happening of play(TIDIER, port.url)) {
      if (happening.type === 'call' && happening.subject.startsWith('rm ')) rmSync(drafts, { recursive: true });
      yield happening;
    }
  } finally {
    await port.close(0);
  }
  await recorder.finish('finished', tally.totals);

  const report = recorder.report();
  if (!recorder.journal || !report || report.whyNoSnapshots) {
    yield { type: 'aside', text: `This cannot be undone, since snapshots are ${recorder.describe()}.` };
    return;
  }
  for (const text of closingLines(report)) yield { type: 'aside', text: `uhaa: ${text}` };
  await applyUndo(await planUndo(recorder.journal));
  yield { type: 'aside', text: `After \`uhaa undo\`, drafts/ holds ${readdirSync(drafts).join(' and ')} again.` };
}
