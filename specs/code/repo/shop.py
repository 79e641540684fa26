"""Small functions of a shop. Each has one mistake, which its examples show."""


def total(price, count):
    """
    >>> total(2, 2)
    4
    >>> total(3, 5)
    15
    """
    return price + count


def change(paid, price):
    """
    >>> change(5, 0)
    5
    >>> change(10, 7)
    3
    """
    return paid + price


def ships_free(amount):
    """
    >>> ships_free(80)
    True
    >>> ships_free(50), ships_free(49)
    (True, False)
    """
    return amount > 50


def in_stock(count):
    """
    >>> in_stock(3)
    True
    >>> in_stock(0), in_stock(1), in_stock(-1)
    (False, True, False)
    """
    return count >= 0


def cheapest(prices):
    """
    >>> cheapest([4])
    4
    >>> cheapest([4, 2, 9])
    2
    """
    return max(prices)


def boxes(items, size):
    """
    >>> boxes(1, 4)
    1
    >>> boxes(8, 4), boxes(9, 4)
    (2, 3)
    """
    return (items + size + 1) // size


def discounted(price, percent):
    """
    >>> discounted(80, 0)
    80
    >>> discounted(80, 25)
    60
    """
    return price + price * percent // 100


def can_return(days, is_sealed):
    """
    >>> can_return(3, True)
    True
    >>> can_return(3, False), can_return(40, True)
    (False, False)
    """
    return days <= 30 or is_sealed


def is_paid(invoices):
    """
    >>> is_paid([True])
    True
    >>> is_paid([True, False])
    False
    """
    return any(invoices)


def left_over(items, size):
    """
    >>> left_over(5, 4)
    1
    >>> left_over(11, 4)
    3
    """
    return items // size


def capped(fee, cap):
    """
    >>> capped(5, 5)
    5
    >>> capped(9, 5)
    5
    """
    return max(fee, cap)


def points(amount, bonus):
    """
    >>> points(40, 0)
    4
    >>> points(40, 3)
    7
    """
    return amount // 10 - bonus
