export const budgets: string = `
SELECT;
`;
