-- The memes that two runs label differently, those furthest apart first.
-- $run run: one run's name
-- $other run: the other's
-- $split = NULL: only this split
-- $limit integer = 50: how many memes to show

WITH known AS (SELECT id, split, text, COLUMNS([$run_target]) AS truth FROM memes)
SELECT
    id, m.truth,
    cast_to_type(a.label, m.truth) AS run_label, a.score AS run_score,
    cast_to_type(b.label, m.truth) AS other_label, b.score AS other_score,
    m.split, m.text
FROM (FROM predictions WHERE run = $run) a
JOIN (FROM predictions WHERE run = $other) b USING (id)
JOIN known m USING (id)
WHERE if($run_target = $other_target, a.label != b.label,
        error('the runs have different targets. Choose two that learnt the same column.'))
    AND ($split IS NULL OR m.split = lower($split))
-- Binary runs both score the positive class. Others each score the class that they chose.
ORDER BY if(a.label::VARCHAR IN ('0', '1', 'false', 'true'), abs(a.score - b.score), a.score + b.score) DESC, id
LIMIT $limit
