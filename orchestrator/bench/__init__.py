"""Is a candidate faster than what runs?"""
