import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { goldenCases, goldenText, UNREVIEWED } from './golden.js';

for (const { capture, golden } of goldenCases()) {
  const text = await goldenText(capture);
  if (existsSync(golden) && readFileSync(golden, 'utf8') === text) continue;
  writeFileSync(golden, UNREVIEWED + text);
  console.log(`review ${golden}`);
}
