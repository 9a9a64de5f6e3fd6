"""Training the part detectors and priors of Jain et al. 2014, as that paper describes them."""
