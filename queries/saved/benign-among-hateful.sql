-- Benign memes whose neighbours are mostly hateful: hard examples, or wrong labels.
-- $k integer = 10: how many labelled neighbours each meme has
-- $hateful label = 1: the label that counts as hateful
-- $feature = NULL: the vectors to compare
-- $limit integer = 50: how many memes to show

WITH surroundings AS (
    SELECT
        meme AS id,
        avg((label = $hateful)::INT) AS hateful_share,
        arg_min(id, rank) FILTER (label = $hateful) AS nearest_hateful,
        max(similarity) FILTER (label = $hateful) AS similarity
    FROM neighbours($feature, 'label != ' || quoted($hateful), k := $k, filter := 'label IS NOT NULL')
    GROUP BY meme
)
SELECT s.*, m.label, m.split, m.text
FROM surroundings s JOIN memes m USING (id)
WHERE s.hateful_share > 0.5
ORDER BY s.hateful_share DESC, s.similarity DESC, s.id
LIMIT $limit
