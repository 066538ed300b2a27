import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { installWithApt } from './apt.mjs';
import { installWithFirstThatWorks, runStep, SetupError } from './process.mjs';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const MAC_APPS = ['Chromium', 'Google Chrome'].map((name) => `/Applications/${name}.app/Contents/MacOS/${name}`);

const INSTALLERS = {
  'apt-get': () => installWithApt('chromium'),
  brew: () => runStep('brew', 'install', '--cask', 'chromium'),
};

/** The browser that the dashboard's tests drive. */
export function findChromium() {
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  return [process.env.CHROME_PATH, ...onPath, ...MAC_APPS].find((path) => path && existsSync(path));
}

export function installChromiumIfMissing() {
  if (installWithFirstThatWorks('Chromium', INSTALLERS, findChromium)) return;
  throw new SetupError(
    [
      "The dashboard's tests need Chromium, and it could not be installed. Run one of these, then try again:",
      '  Debian, Ubuntu:  sudo apt-get update && sudo apt-get install chromium',
      '  Fedora:          sudo dnf install chromium',
      '  macOS:           brew install --cask chromium',
      'Or set CHROME_PATH to a Chrome or Chromium that you have.',
    ].join('\n'),
  );
}
