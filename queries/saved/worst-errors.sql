-- The memes that a run gets wrong with most confidence.
-- $run run: the run's name
-- $split = NULL: only this split
-- $limit integer = 50: how many memes to show

WITH known AS (SELECT id, split, text, COLUMNS([$run_target]) AS truth FROM memes)
SELECT id, m.truth, cast_to_type(p.label, m.truth) AS predicted, p.score, m.split, m.text
FROM predictions p JOIN known m USING (id)
WHERE p.run = $run
    AND p.label::VARCHAR != m.truth::VARCHAR
    AND ($split IS NULL OR m.split = lower($split))
-- A binary run scores the positive class, and any other run the class that it chose.
ORDER BY if(p.label::VARCHAR IN ('0', 'false'), 1 - p.score, p.score) DESC, id
LIMIT $limit
