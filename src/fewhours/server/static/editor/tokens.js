// Alignment of a segment's current text with the words that the model recognized.

/** @import {Segment, Word} from "./segments.js" */
/**
 * @typedef {object} Token
 * @property {string} text
 * @property {number} from The offset of the first character in the segment's text.
 * @property {number} to The offset after the last character.
 * @property {number} start
 * @property {number} end
 * @property {Word} [word] The model's word; absent if the user typed this token.
 */

const MIN_CONFIDENCE = 0.5;
// Tibetan and Ethiopic have their own word separators.
const TOKEN_PATTERN = /[^\s\u0f0b\u1361\u200b]+/gu;
const OUTER_PUNCTUATION = /^[^\P{P}'’]+|[^\P{P}'’]+$/gu;
/** @type {WeakMap<Segment, Token[]>} */
const tokenCache = new WeakMap();

/** @param {Token} token */
export function isDoubtful(token) {
  return (token.word?.confidence ?? 1) < MIN_CONFIDENCE;
}

/** A run of typed tokens divides the time span of the words that it replaced. @param {Segment} segment */
export function getTokens(segment) {
  const cached = tokenCache.get(segment);
  if (cached) return cached;
  const { words, start, end } = segment;
  /** @type {Token[]} */
  const tokens = Array.from(segment.text.matchAll(TOKEN_PATTERN), ({ 0: text, index }) => {
    return { text, from: index, to: index + text.length, start, end };
  });
  const matches = findCommonSubsequence(tokens.map(getMatchKey), words.map(getMatchKey));
  let [nextToken, nextWord] = [0, 0];
  for (const [tokenIndex, wordIndex] of [...matches, [tokens.length, words.length]]) {
    const replaced = words.slice(nextWord, wordIndex);
    const word = words[wordIndex];
    const runStart = replaced[0]?.start ?? words[nextWord - 1]?.end ?? start;
    divideTimeSpan(tokens.slice(nextToken, tokenIndex), runStart, replaced.at(-1)?.end ?? word?.start ?? end);
    if (word) {
      const acceptedFields = segment.is_draft ? {} : { confidence: 1, alternatives: [] };
      Object.assign(tokens[tokenIndex], {
        word: { ...word, ...acceptedFields },
        start: word.start,
        end: word.end,
      });
    }
    [nextToken, nextWord] = [tokenIndex + 1, wordIndex + 1];
  }
  tokenCache.set(segment, tokens);
  return tokens;
}

/** @param {Segment} segment @param {number} offset */
export function findTokenAt(segment, offset) {
  return getTokens(segment).find((token) => token.from <= offset && offset <= token.to);
}

/** Return the offsets of `token` without its outer punctuation. @param {Token} token */
export function getWordRange(token) {
  const word = token.text.replace(OUTER_PUNCTUATION, "") || token.text;
  const from = token.from + token.text.indexOf(word);
  return { from, to: from + word.length };
}

/**
 * An alternative replaces `token` alone, or joins it with one neighbor: whichever text is most similar.
 * @param {Segment} segment @param {Token} token @param {string} alternative
 */
export function findReplacedRange(segment, token, alternative) {
  const tokens = getTokens(segment);
  const index = tokens.indexOf(token);
  const target = [...getMatchKey({ text: alternative }).replaceAll(" ", "")];
  const candidates = [[token], [tokens[index - 1], token], [token, tokens[index + 1]]]
    .filter((group) => group.every(Boolean))
    .map((group) => ({ group, distance: computeEditDistance([...group.map(getMatchKey).join("")], target) }));
  const [{ group }] = candidates.sort((first, second) => first.distance - second.distance);
  return { from: getWordRange(group[0]).from, to: getWordRange(group[group.length - 1]).to };
}

/** @param {{text: string}} word */
function getMatchKey({ text }) {
  return text.replace(OUTER_PUNCTUATION, "").normalize().toLowerCase();
}

/** @param {Token[]} tokens @param {number} start @param {number} end */
function divideTimeSpan(tokens, start, end) {
  const characterCount = tokens.reduce((sum, token) => sum + token.text.length, 0);
  let time = start;
  for (const token of tokens) {
    token.start = time;
    time += (Math.max(end - start, 0) * token.text.length) / characterCount;
    token.end = time;
  }
}

/** Return the index pairs of a longest common subsequence. @param {string[]} first @param {string[]} second */
function findCommonSubsequence(first, second) {
  const lengths = Array.from({ length: first.length + 1 }, () => new Uint16Array(second.length + 1));
  for (let row = first.length - 1; row >= 0; row--) {
    for (let column = second.length - 1; column >= 0; column--) {
      lengths[row][column] =
        first[row] === second[column]
          ? lengths[row + 1][column + 1] + 1
          : Math.max(lengths[row + 1][column], lengths[row][column + 1]);
    }
  }
  const pairs = [];
  for (let row = 0, column = 0; row < first.length && column < second.length;) {
    if (first[row] === second[column]) pairs.push([row++, column++]);
    else if (lengths[row + 1][column] >= lengths[row][column + 1]) row++;
    else column++;
  }
  return pairs;
}

/** @param {string[]} first @param {string[]} second */
function computeEditDistance(first, second) {
  let previous = Array.from({ length: second.length + 1 }, (_, index) => index);
  for (const [row, character] of first.entries()) {
    const current = [row + 1];
    for (const [column, other] of second.entries()) {
      const substitutionCost = previous[column] + Number(character !== other);
      current.push(Math.min(substitutionCost, previous[column + 1] + 1, current[column] + 1));
    }
    previous = current;
  }
  return previous[second.length];
}
