SELECT customer_id, email, count(order_id) AS orders, coalesce(sum(amount), 0) AS spent
FROM customers
LEFT JOIN sales USING (customer_id)
GROUP BY customer_id, email
