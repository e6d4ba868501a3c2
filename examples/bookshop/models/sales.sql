SELECT order_id, customer_id, country, genre, CAST(copies * price AS DECIMAL(10, 2)) AS amount
FROM orders
JOIN books USING (book_id)
JOIN customers USING (customer_id)
WHERE state = 'paid'
