import type { Command } from 'commander';
import { printable, sentence } from '../base/text.ts';
import { answerQuestion } from '../operator/answers.ts';
import type { PersonsAnswer } from '../store/sql/questions.ts';
import { configOption, examples, jsonOption, printJson } from './shared.ts';
import { printLines } from './terminal.ts';
import { withLedger } from './with-ledger.ts';

export const approve = answering('approve', 'approved', 'let a waiting call through, once');
export const deny = answering('deny', 'denied', 'refuse a waiting call; the agent is told, and goes on');

function answering(name: string, answer: PersonsAnswer, description: string): { register(program: Command): void } {
  const act = (id: string, { json }: { json?: true }, command: Command): Promise<void> =>
    withLedger(command, async (store) => {
      const question = await answerQuestion(store, id, answer);
      if (json) printJson(question);
      else
        await printLines([sentence(`${answer} the ${printable(question.tool)} call of session ${question.session}`)]);
    });
  return {
    register(program) {
      program
        .command(name)
        .description(description)
        .argument('<id>', 'its id in `uhaa pending`, or a unique start of it')
        .addOption(jsonOption())
        .addOption(configOption())
        .addHelpText('after', examples(`uhaa ${name} q7c21`))
        .action(act);
    },
  };
}
