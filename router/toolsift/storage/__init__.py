"""Where vectors are kept between runs."""
