#!/usr/bin/env node
import { errorCode } from '../base/errors.ts';
import { runProgram } from './program.ts';

// A reader that has seen enough, such as `head`, is no fault.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (stream === process.stdout && errorCode(error) !== 'EPIPE') throw error;
  });
}

await runProgram(process.argv.slice(2));
