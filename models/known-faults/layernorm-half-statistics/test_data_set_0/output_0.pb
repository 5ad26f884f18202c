
By0JG¼G´X=