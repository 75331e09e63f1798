import type { Effect, Place } from '../effects.ts';
import { derivedFrom, GLOB, isWhollyUnknown, Origin, originsOf, UNKNOWN, unknown } from '../marks.ts';
import type { WorkMeter } from '../meter.ts';
import { baseName, isBelow, names, resolvePath, wholeDirectory } from '../paths.ts';
import { secrecyOf } from '../secret-files.ts';
import { recall, type WrittenFiles } from '../written.ts';
import { Table } from './table.ts';

const MAX_LINKS_FOLLOWED = 4;

/** What all the processes of one call share: the effects so far, and the files that the call itself has made. */
export class Machine {
  readonly meter: WorkMeter;
  readonly effects: Effect[] = [];
  /** Each link's target. */
  readonly links = new Map<string, string>();
  readonly fifos = new Set<string>();
  /** Long texts that were taken out of a source before it was parsed. */
  readonly lifted: string[] = [];
  /** The traps, which run last, when the variables that they use have their values. */
  readonly traps: (() => void)[] = [];
  readonly place: Place;
  /** The text of each file that this call wrote, or that an earlier one wrote and this one has named. */
  files: Table<string>;
  /** The files of earlier calls that this one has named, with the text that they had then. */
  readonly recalled = new Map<string, string>();
  /** Written files that have had a secret name or text with an origin. Reading a tree needs to check only these. */
  readonly #notable = new Set<string>();
  readonly #earlier: WrittenFiles;
  #serial = 9;

  constructor(place: Place, meter: WorkMeter, earlier: WrittenFiles) {
    this.#earlier = earlier;
    this.meter = meter;
    this.files = new Table(meter);
    this.place = place;
  }

  /** A fresh number for a descriptor or a temporary file. */
  serial(): number {
    return ++this.#serial;
  }

  /** Records an effect, and spends in advance the steps that the rules will need for it. */
  record(effect: Effect): void {
    this.meter.spend('path' in effect ? pathCost(effect.path) : 4);
    this.effects.push(effect);
  }

  recordFlow(kind: 'execute' | 'send', text: string): void {
    const origins = originsOf(this.meter.payFor(text));
    if (origins !== 0) this.record({ kind, origins });
  }

  follow(path: string): string {
    const used: string[] = [];
    let followed = path;
    while (this.links.size > 0 && used.length < MAX_LINKS_FOLLOWED) {
      this.meter.spend(1 + followed.length / 16);
      let link = followed;
      while (link && (!this.links.has(link) || used.includes(link)))
        link = link.slice(0, Math.max(0, link.lastIndexOf('/')));
      if (!link) break;
      used.push(link);
      followed = (this.links.get(link) + followed.slice(link.length)).replace(/^\/\//, '/');
    }
    return followed;
  }

  /** Loads the text that an earlier call wrote to this path, if this call has not written it. */
  recall(path: string): void {
    if (this.#earlier.length === 0 || this.files.has(path)) return;
    this.meter.spend(this.#earlier.length / 64);
    const text = recall(this.#earlier, path);
    this.files.set(path, text);
    if (text !== undefined) this.recalled.set(path, text);
  }

  content(path: string, tree: boolean): string {
    this.meter.spend(pathCost(path));
    const written = this.files.get(path);
    let text = written ?? UNKNOWN;
    if (secrecyOf(path, tree, this.place.home)) text += `\n${unknown(Origin.secret)}`;
    if (!tree && !path.includes(GLOB)) return text;
    const directory = wholeDirectory(path);
    for (const file of this.#notable) {
      this.meter.spend(path.includes(GLOB) ? 4 : 0.5);
      const content = this.files.get(file);
      if (content === undefined || !(names(path, file) || (tree && isBelow(file, directory)))) continue;
      text += derivedFrom(this.meter.payFor(content), secrecyOf(file, false, this.place.home) ? Origin.secret : 0);
    }
    return text;
  }

  append(path: string, text: string): void {
    // Two unknown paths may be different files, so nothing is stored under one.
    if (isWhollyUnknown(baseName(path))) return;
    this.meter.spend(pathCost(path) / 2);
    if (originsOf(this.meter.payFor(text)) !== 0 || secrecyOf(path, false, this.place.home)) this.#notable.add(path);
    this.files.set(path, (this.files.get(path) ?? '') + text);
  }

  /** Repeats under `to` the files that this call made under `from`. */
  copyTree(from: string, to: string): void {
    for (const [file, content] of this.#below(from)) {
      const copy = resolvePath(to, from === '.' ? file : `./${file.slice(from.length)}`);
      this.empty(copy);
      this.append(copy, content);
    }
  }

  empty(path: string): void {
    if (this.files.has(path) && !this.fifos.has(path)) this.files.set(path, '');
  }

  remove(path: string): void {
    if (this.files.has(path)) {
      // A hard link to a file that this call wrote lives on as a copy.
      this.meter.spend(this.links.size / 64);
      for (const [link, target] of this.links) if (target === path) this.links.delete(link);
    }
    for (const file of [path, ...this.#below(path).map(([below]) => below)]) this.files.set(file, undefined);
  }

  /** After branches of which one ran, a file may hold what any of them left in it. */
  mergeFiles(start: Table<string>, branches: readonly Table<string>[]): void {
    this.files = start.copy();
    for (const path of start.changedIn(branches)) {
      const texts = [...new Set(branches.flatMap((files) => files.get(path) ?? []))];
      // Lines common to all branches are kept once, or each `test && echo >> log` would double the log.
      const old = start.get(path) ?? '';
      const kept = old.endsWith('\n') && texts.every((text) => this.meter.payFor(text).startsWith(old)) ? old : '';
      const added = texts.map((text) => text.slice(kept.length)).filter(Boolean);
      this.files.set(path, texts.length > 0 ? kept + this.meter.payFor(added.join('\n')) : undefined);
    }
  }

  #below(directory: string): [string, string][] {
    const prefix = directory === '.' || directory === '/' ? '' : `${directory}/`;
    return this.files.startingWith(prefix).filter(([file]) => isBelow(file, directory));
  }
}

function pathCost(path: string): number {
  return (8 + path.length / 8) * (path.includes(GLOB) ? 8 : 1);
}
