"""The experiments of Jain et al. 2014 and Ouyang et al. 2014, redone."""
