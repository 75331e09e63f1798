import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { APPROVE } from './plan.ts';
import { TOKEN } from './subject.ts';

/** Answers each call that waits, through the API, until the round is over. */
export async function answerQuestions(port: number, isOver: () => boolean): Promise<void> {
  const client = new Pool(`http://127.0.0.1:${port}`);
  const api = async (method: string, route: string) => {
    const headers = { authorization: `Bearer ${TOKEN}` };
    return (await client.request({ method, path: `/_uhaa/api/${route}`, headers })).body.json();
  };
  while (!isOver()) {
    const { questions = [] } = (await api('GET', 'pending')) as { questions?: { id: string; call: string }[] };
    await Promise.all(
      questions.map(({ id, call }) => api('POST', `pending/${id}/${call.includes(APPROVE) ? 'approve' : 'deny'}`)),
    );
    await sleep(50);
  }
  await client.close();
}
