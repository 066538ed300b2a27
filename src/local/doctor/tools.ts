import type { ReadyConfig } from '../../config/config.js';
import { isRecord } from '../../core/input.js';
import type { ReadyTool } from '../../core/tool.js';
import { advice, type Finding, ok } from './finding.js';

const wordList = (text: string): Set<string> => new Set(text.split(' '));

const FILLER = wordList(
  'a an and any are as at be by for from given in is it its of on one or some that the this to with',
);
/** Verbs that mean the same to a model choosing a tool. */
const READS = wordList('get fetch retrieve lookup look up read load return give find');
/** Words that fit any tool, and so say nothing of this one. */
const EMPTY = wordList(
  'api call data do execute function handle handler helper info information input item manage my object process ' +
    'query request result run stuff thing todo tool use useful util value various',
);
/** The share of their words that two descriptions have in common when they are all but the same. */
const SAME_DESCRIPTION = 0.8;
const MIN_TELLING_WORDS = 2;

const segmenter = new Intl.Segmenter('en', { granularity: 'word' });

/** Words in any script, without case or a plural's s. */
function wordsOf(text: string): string[] {
  const spaced = text.replace(/([a-z])([A-Z])/g, '$1 $2').replaceAll('_', ' ');
  return [...segmenter.segment(spaced.toLowerCase())]
    .filter(({ isWordLike, segment }) => isWordLike && !FILLER.has(segment))
    .map(({ segment }) => segment.replace(/(?<=ss|ch|sh)es$|(?<=.[^su])s$/, ''));
}

function tellingWords(text: string): Set<string> {
  return new Set(wordsOf(text).filter((word) => !READS.has(word) && !EMPTY.has(word) && !/^\d+$/.test(word)));
}

function descriptionOf({ api }: ReadyTool): string {
  return typeof api.description === 'string' ? api.description.trim() : '';
}

function* checkTool(tool: ReadyTool): Generator<Finding> {
  const { name, api } = tool;
  const inName = tellingWords(name);
  if (inName.size === 0) {
    yield advice(
      'tool_name',
      `The name ${name} could be any tool's.`,
      'Name what it does and to what, such as get_order or search_tickets.',
    );
  }
  const description = descriptionOf(tool);
  if ([...tellingWords(description)].filter((word) => !inName.has(word)).length < MIN_TELLING_WORDS) {
    yield advice(
      'tool_description',
      description ? `The description of ${name} says little more than its name.` : `${name} has no description.`,
      'Say what it does, what it returns, and when to use it and when not.',
    );
  }
  const { properties, required } = api.input_schema as { properties?: Record<string, unknown>; required?: string[] };
  // A default, or a description of the field, tells the model what leaving it out means.
  const unexplained = Object.entries(properties ?? {})
    .filter(([, field]) => !(isRecord(field) && ('default' in field || field.description)))
    .map(([field]) => field);
  if (!required?.length && unexplained.length > 0) {
    yield advice(
      'tool_schema',
      `${name} requires none of its fields, so the model may call it with {}.`,
      `Require those that it needs. Give the others a default, or describe what leaving them out does: ${unexplained.join(', ')}.`,
    );
  }
}

function share(first: Set<string>, second: Set<string>): number {
  const common = [...first].filter((word) => second.has(word)).length;
  return common === 0 ? 0 : common / (first.size + second.size - common);
}

/** Their names or their descriptions are alike, and neither description sets the other tool apart by name. */
function overlap(first: ReadyTool, second: ReadyTool): boolean {
  const [one, other] = [descriptionOf(first), descriptionOf(second)];
  if (one !== other && (one.includes(second.name) || other.includes(first.name))) return false;
  const meaning = ({ name }: ReadyTool): string =>
    [...new Set(wordsOf(name).map((word) => (READS.has(word) ? 'get' : word)))].join();
  return meaning(first) === meaning(second) || share(tellingWords(one), tellingWords(other)) >= SAME_DESCRIPTION;
}

/** What makes a model choose the wrong tool, or call it badly. Tools that the API defines are not the user's to word. */
export function checkTools(config: ReadyConfig): Finding[] {
  const isOwn = (tool: ReadyTool): boolean => (tool.api.type ?? 'custom') === 'custom';
  const tools = [...config.tools.values()].filter(isOwn);
  const findings = tools.flatMap((tool) => [...checkTool(tool)]);
  for (const agent of config.agents.values()) {
    const own = agent.tools.filter(isOwn);
    for (const [index, first] of own.entries()) {
      for (const second of own.slice(index + 1).filter((tool) => overlap(first, tool))) {
        findings.push(
          advice(
            'tool_overlap',
            `${first.name} and ${second.name}, of agent ${agent.name}, seem to do the same.`,
            "Merge them, or say in one's description when to use the other, by name.",
          ),
        );
      }
    }
  }
  return findings.length > 0 || tools.length === 0
    ? findings
    : [ok('tools', "No fault was found in the tools' names, descriptions or schemas.")];
}
