// Answers come by column, with each text once.

/**
 * @param {SentAnswer} sent
 * @returns {Answer}
 */
export function readAnswer({ sql, columns, warnings }) {
  /** @type {Row[]} */
  const rows = [];
  for (const [name, column] of Object.entries(columns)) {
    const values = Array.isArray(column) ? column : column.indexes.map((at) => (at === null ? at : column.texts[at]));
    values.forEach((value, row) => {
      rows[row] ??= {};
      rows[row][name] = value;
    });
  }
  return { sql, rows, warnings };
}

/**
 * The weight of all that passes the filters, from rows of call_tree().
 * @param {Row[]} rows
 */
export function wholeOf(rows) {
  return rows.length ? (100 * rows[0].total) / rows[0].percent : 0;
}
