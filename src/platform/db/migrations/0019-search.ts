export const search: string = `
-- These do not say which values they leave out. A search reads their states until the server has rewritten them.
UPDATE tidemark.threads SET searchable_values = searchable_values || '{"\uFDD0left": "outdated"}' WHERE head_id IS NOT NULL;
CREATE INDEX ON tidemark.input_texts (run_id) WHERE octet_length(input_text) >= 500;

ALTER TABLE tidemark.memory_items
  -- The fields that its put named, as JSON. Null is the configured ones.
  ADD index_fields text,
  -- Which embedder made its vectors: '' if none has yet, and 'unknown' if neither that nor its fields were recorded.
  -- Null if it is not to be embedded.
  ADD embedded_by text COLLATE "C" DEFAULT '';
-- In a store that has had an index, an item without vectors may have been put with index: false.
UPDATE tidemark.memory_items item
  SET embedded_by = (SELECT 'unknown' FROM tidemark.memory_vectors WHERE item_id = item.item_id LIMIT 1)
  WHERE EXISTS (SELECT FROM tidemark.memory_vectors);
CREATE INDEX ON tidemark.memory_items (embedded_by, item_id);
`;
