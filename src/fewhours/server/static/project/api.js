// The responses of the project's HTTP API.

/**
 * @typedef {object} Recording
 * @property {string} id
 * @property {string} name
 * @property {number | null} duration_seconds
 * @property {string[]} tier_names The user's own ELAN tiers that are read as the transcript.
 * @property {number} segment_count
 * @property {number} draft_count
 * @property {number} empty_count
 * @property {number} verified_fraction
 * @property {boolean} needs_speech_detection
 * @property {{message: string} | null} error
 *
 * @typedef {object} Settings
 * @property {string | null} language
 * @property {string | null} letters Null to infer them, and empty if no mark is a letter.
 * @property {string[]} characters
 * @property {string[]} tiers
 * @property {string | null} draft_model
 * @property {boolean} self_training
 *
 * @typedef {object} WrittenText
 * @property {string} name
 * @property {number} word_count
 * @property {string | null} error
 *
 * @typedef {object} Alphabet
 * @property {[string, number][]} character_counts
 * @property {string[]} letter_marks
 * @property {[string, number][]} dropped_counts
 *
 * @typedef {object} Project
 * @property {string} id
 * @property {string} name
 * @property {string} directory
 * @property {Settings} settings
 * @property {Recording[]} recordings
 * @property {WrittenText[]} texts
 * @property {Record<string, number>} selected_counts By recording id, the selected segments that remain.
 * @property {string[]} warnings
 * @property {number} verified_minutes
 * @property {boolean} has_model
 * @property {{action: string, recording_id: string | null, message: string}} next_step
 *
 * @typedef {object} Job
 * @property {string} id
 * @property {"draft" | "train" | "check" | "search" | "diarize" | "select"} type
 * @property {"running" | "done" | "failed" | "cancelled"} state
 * @property {string | null} stage
 * @property {number | null} fraction
 * @property {number | null} remaining_seconds
 * @property {string[]} messages
 * @property {{message: string} | null} error
 * @property {{is_adopted?: boolean, hits?: Hit[]} | null} result
 *
 * @typedef {object} Hit
 * @property {string} recording_id
 * @property {string} recording_name
 * @property {number} start
 * @property {number} score
 * @property {string} text
 *
 * @typedef {object} Model
 * @property {string} id
 * @property {string} time
 * @property {number} training_minutes
 * @property {number} test_wer In percent, as are all error rates.
 * @property {number} test_cer
 * @property {{training_minutes: number, wer: number, interval: number[]} | null} forecast
 * @property {boolean} is_adopted
 * @property {boolean} is_current
 *
 * @typedef {object} Finding
 * @property {"error" | "warning"} severity
 * @property {string} message
 * @property {string | null} recording_id
 * @property {string | null} segment_id
 * @property {number | null} start
 */

/** @param {string} id */
export function getRecordingPath(id) {
  return `/api/recordings/${encodeURIComponent(id)}`;
}
