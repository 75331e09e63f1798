import { Budget } from '../budget.ts';
import type { Effect, Place } from '../effects.ts';
import { derivedFrom, GLOB, isWhollyUnknown, Origin, originsOf, UNKNOWN, unknown } from '../marks.ts';
import { baseName, isBelow, names, resolvePath, wholeDirectory } from '../paths.ts';
import { secrecyOf } from '../secret-files.ts';

/** What all the processes of one call share: the effects so far, and the files that the call itself has made. */
export class Machine {
  readonly budget = new Budget();
  readonly effects: Effect[] = [];
  /** Each link's target. */
  readonly links = new Map<string, string>();
  readonly fifos = new Set<string>();
  /** Long texts that were taken out of a source before it was parsed. */
  readonly lifted: string[] = [];
  /** The traps, which run last, when the variables that they use have their values. */
  readonly traps: (() => void)[] = [];
  readonly place: Place;
  /** The text of each file that this call wrote. */
  files = new Map<string, string>();
  #serial = 9;

  constructor(place: Place) {
    this.place = place;
  }

  /** A fresh number for a descriptor or a temporary file. */
  serial(): number {
    return ++this.#serial;
  }

  /** Pays ahead for what the rules will do with the effect. */
  record(effect: Effect): void {
    this.budget.spend('path' in effect ? pathCost(effect.path) : 4);
    this.effects.push(effect);
  }

  recordFlow(kind: 'execute' | 'send', text: string): void {
    const origins = originsOf(this.budget.carry(text));
    if (origins !== 0) this.record({ kind, origins });
  }

  follow(path: string): string {
    this.budget.spend(this.links.size);
    let followed = path;
    for (const [link, target] of [...this.links].reverse()) {
      if (followed === link || isBelow(followed, link)) followed = target + followed.slice(link.length);
    }
    return followed.replace(/^\/\//, '/');
  }

  content(path: string, tree: boolean): string {
    this.budget.spend(pathCost(path));
    const written = this.files.get(path);
    let text = written ?? UNKNOWN;
    if (secrecyOf(path, tree, this.place.home)) text += `\n${unknown(Origin.secret)}`;
    if (!tree && !path.includes(GLOB)) return text;
    const directory = wholeDirectory(path);
    for (const [file, content] of this.files) {
      this.budget.spend(path.includes(GLOB) ? 8 : 1);
      if (!names(path, file) && !(tree && isBelow(file, directory))) continue;
      text += derivedFrom(this.budget.carry(content), secrecyOf(file, false, this.place.home) ? Origin.secret : 0);
    }
    return text;
  }

  append(path: string, text: string): void {
    // Two paths of which nothing is known need not be the same file.
    if (isWhollyUnknown(baseName(path))) return;
    this.files.set(path, (this.files.get(path) ?? '') + this.budget.carry(text));
  }

  /** Repeats under `to` the files that this call made under `from`. */
  copyTree(from: string, to: string): void {
    this.budget.spend(this.files.size);
    for (const [file, content] of [...this.files]) {
      if (isBelow(file, from)) this.files.set(resolvePath(to, `.${file.slice(from.length)}`), content);
    }
  }

  empty(path: string): void {
    if (this.files.has(path) && !this.fifos.has(path)) this.files.set(path, '');
  }

  remove(path: string): void {
    this.budget.spend((this.files.size + this.links.size) / 2);
    // A hard link to a file that this call wrote lives on as a copy.
    for (const [link, target] of this.links) if (target === path && this.files.has(path)) this.links.delete(link);
    for (const file of this.files.keys()) if (file === path || isBelow(file, path)) this.files.delete(file);
  }

  /** After branches of which one ran, a file may hold what any of them left in it. */
  mergeFiles(branches: readonly ReadonlyMap<string, string>[]): void {
    this.files = new Map();
    for (const path of new Set(branches.flatMap((files) => [...files.keys()]))) {
      const texts = [...new Set(branches.flatMap((files) => files.get(path) ?? []))];
      this.files.set(path, texts.length > 1 ? this.budget.carry(texts.join('\n')) : texts.join(''));
    }
  }
}

function pathCost(path: string): number {
  return (8 + path.length / 8) * (path.includes(GLOB) ? 8 : 1);
}
