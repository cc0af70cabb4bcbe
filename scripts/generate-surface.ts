// Adds what is new to the list of promises. It never removes a line.

import { readFileSync, writeFileSync } from 'node:fs';
import { currentSurface, SURFACE_FILE } from './surface.js';

const promised = readFileSync(SURFACE_FILE, 'utf8').split('\n').filter(Boolean);
const lines = [...new Set([...promised, ...(await currentSurface())])].sort();
writeFileSync(SURFACE_FILE, `${lines.join('\n')}\n`);
