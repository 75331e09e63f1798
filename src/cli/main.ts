#!/usr/bin/env node
import { errorCode } from '../base/errors.ts';
import { runProgram } from './program.ts';

// It is not an error when a reader such as `head` closes the pipe early.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (stream === process.stdout && errorCode(error) !== 'EPIPE') throw error;
  });
}

await runProgram(process.argv.slice(2));
