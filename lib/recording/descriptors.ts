import { constants, lstatSync, readdirSync, readlinkSync } from 'node:fs';

const MOST_DESCRIPTOR = 1023;

function describe(descriptor: number) {
  try {
    const link = `/proc/self/fd/${descriptor}`;
    return {
      descriptor,
      target: readlinkSync(link),
      writes: lstatSync(link).mode & constants.S_IWUSR,
    };
  } catch {
    // The listing's own.
    return [];
  }
}

/**
 * Those above stderr that we were given, such as MPI's PMI_FD, which Node would close for a child.
 * Call it before stdout or stderr is used: until then, all of Node's own are anonymous, or both ends
 * of a pipe.
 */
export function inheritedDescriptors(): number[] {
  try {
    const all = readdirSync('/proc/self/fd')
      .map(Number)
      .filter((descriptor) => descriptor > 2 && descriptor <= MOST_DESCRIPTOR)
      .flatMap(describe);
    const isNodes = ({ target, writes }: (typeof all)[number]) =>
      target.startsWith('anon_inode:') ||
      (target.startsWith('pipe:') &&
        all.some((other) => other.target === target && other.writes !== writes));
    return all.filter((one) => !isNodes(one)).map(({ descriptor }) => descriptor);
  } catch {
    return [];
  }
}
