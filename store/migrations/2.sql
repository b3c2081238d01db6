-- How each role of a tree has had its requests adapted to its server.
CREATE TABLE adaptations (
    seq     {serial},
    run     TEXT NOT NULL,
    role    TEXT NOT NULL,
    key     TEXT NOT NULL, -- shared by models and schemas that a server would refuse alike
    settled TEXT NOT NULL,
    UNIQUE (run, role)
);
CREATE INDEX adaptations_by_key ON adaptations (key, seq);

-- Format 1 stored a reply to an adapted request under the fingerprint of the request as it was
-- before, so no run may take such a reply for an answer to that. Only a warning marks those trees.
UPDATE calls SET replayable = 0 WHERE root IN
    (SELECT seq FROM runs JOIN machines ON machines.run = runs.id
     WHERE machine LIKE '% refuses a temperature, so none is sent.%'
        OR machine LIKE '% refuses a JSON schema, so the format is asked for in words.%');

-- What the provider wants back, untouched, with the results of the reply's tool calls.
ALTER TABLE calls ADD COLUMN verbatim TEXT;

-- Why its calls wait for their provider.
ALTER TABLE tasks ADD COLUMN waiting TEXT;
