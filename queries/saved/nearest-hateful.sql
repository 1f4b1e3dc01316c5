-- The hateful memes that are most like one meme.
-- $id: the meme's id
-- $k integer = 10: how many
-- $hateful label = 1: the label that counts as hateful
-- $feature = NULL: the vectors to compare

SELECT *
FROM nearest($feature, $id, k := $k, filter := 'label = ' || quoted($hateful))
ORDER BY similarity DESC
