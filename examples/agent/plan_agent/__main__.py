from plan_agent.cli import main

main()
