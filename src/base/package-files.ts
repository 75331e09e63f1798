import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

// Found through `imports` in package.json, since bundling moves this module.
const MANIFEST = pathToFileURL(createRequire(import.meta.url).resolve('#manifest'));

/** A file of this package, by its path from the package's root. */
export function packageFile(path: string): URL {
  return new URL(path, MANIFEST);
}
