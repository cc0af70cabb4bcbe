#!/usr/bin/env node
import { inheritedDescriptors } from '../recording/descriptors.js';

// Before all other imports: from Node 22, importing node:util already uses stderr.
const descriptors = process.argv[2] === 'record' ? inheritedDescriptors() : [];
const { run } = await import('./run.js');
await run(descriptors);
