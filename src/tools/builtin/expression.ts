import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import jsep from 'jsep';
import { messageOf } from '../../core/errors.js';

/** The nodes that arithmetic uses. jsep also yields others, such as member access, which the evaluator refuses. */
export type Expression =
  | { type: 'Literal'; value: unknown; raw: string }
  | { type: 'Identifier'; name: string }
  | { type: 'Group'; inner: Expression }
  | { type: 'UnaryExpression'; operator: string; argument: Expression }
  | { type: 'BinaryExpression'; operator: string; left: Expression; right: Expression }
  | { type: 'CallExpression'; callee: Expression; arguments: Expression[] };

/** jsep exports its parser class, but no type for it. */
declare class Parser {
  constructor(text: string);
  parse(): Expression;
  gobbleBinaryOp(): string | false;
  gobbleGroup(): Expression | false;
  throwError(message: string): never;
}

/** A subclass, because jsep's own options are global and would change it for the rest of the user's program. */
class ArithmeticParser extends (jsep as unknown as { Jsep: typeof Parser }).Jsep {
  override gobbleBinaryOp(): string | false {
    const operator = super.gobbleBinaryOp();
    return operator === '^' ? '**' : operator;
  }

  /** Keeps parentheses in the tree, to tell (-2)^2 from -2^2. */
  override gobbleGroup(): Expression {
    return { type: 'Group', inner: super.gobbleGroup() || this.throwError('Empty parentheses') };
  }
}

export const SYNTAX_HELP =
  'Write one expression of plain numbers, + - * / % ^, parentheses and functions, such as 2 * (3 + sqrt(16)). ' +
  'Write every multiplication with *, and leave out units and thousands separators.';

export function parseExpression(text: string): Expression {
  try {
    return new ArithmeticParser(text).parse();
  } catch (error) {
    throw new ToolError(`${messageOf(error)}. ${SYNTAX_HELP}`);
  }
}
