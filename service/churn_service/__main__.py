from churn_service.cli import main

main()
