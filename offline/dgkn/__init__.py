"""Stock for `dgkn`: Shamir sharings of degree t < n/3, as section 4 of the DGKN paper makes them."""
