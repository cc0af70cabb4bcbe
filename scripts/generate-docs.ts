import { readFileSync, writeFileSync } from 'node:fs';
import { GENERATED_PAGES, regenerate } from './generated-docs.js';

for (const page of GENERATED_PAGES) writeFileSync(page, regenerate(readFileSync(page, 'utf8')));
