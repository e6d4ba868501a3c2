SELECT genre, sum(amount) AS revenue
FROM sales
GROUP BY genre
ORDER BY genre
